"""Whether what is shown can be trusted: the banner above the map, and the status bar."""

from time import monotonic

from PySide6.QtWidgets import QStatusBar

from fieldfix.gui import words
from fieldfix.gui.connection import Offline, Online
from fieldfix.gui.files import Files
from fieldfix.gui.opener import Opener
from fieldfix.gui.panels.health import open_alarms
from fieldfix.gui.session import NO_SNAPSHOT, Session
from fieldfix.gui.widgets import Banner, Label, Tone, button


class LinkBanner(Banner):
    def __init__(self, session: Session, opener: Opener, files: Files) -> None:
        cancel = button("Cancel", "", opener.cancel)
        start = button(
            "Start its gateway", "It runs until this window closes", opener.start_gateway
        )
        anchors = button("Choose anchors…", "An anchor table or a site file", files.ask_layout)
        super().__init__(cancel, start, anchors)
        self.cancel, self.start, self.anchors = cancel, start, anchors
        self._session, self._opener = session, opener
        session.changed.connect(self.refresh)
        opener.changed.connect(self.refresh)

    def refresh(self) -> None:
        session, opener = self._session, self._opener
        offline = isinstance(session.link, Offline) and not opener.busy
        self.cancel.setVisible(bool(opener.busy))
        self.start.setVisible(offline and opener.can_start_gateway)
        self.anchors.setVisible(self._lacks_anchors() and not (opener.busy or offline))
        self.say(*self._message())

    def _lacks_anchors(self) -> bool:
        session, target = self._session, self._opener.target
        table = target and target.place.lower().endswith((".csv", ".tsv", ".txt"))
        return bool(table and session.playback and target and not target.layout)

    def _message(self) -> tuple[str, Tone]:
        session, opener, link = self._session, self._opener, self._session.link
        silence = f"No data for {words.duration(monotonic() - session.heard)}"
        if opener.busy:
            return opener.busy, "accent"
        if session.snapshot is NO_SNAPSHOT and opener.runs_gateway:
            return "Starting the gateway…", "accent"
        if isinstance(link, Offline):
            retry = " Trying again…" if link.retrying else ""
            since = f"{silence}. " if session.stale else ""
            return since + words.sentence(link.cause) + retry, "alarm"
        if session.stale:
            return f"{silence}, though the gateway is still connected.", "alarm"
        if self._lacks_anchors():
            return "A table of readings does not say where the anchors stand.", "accent"
        return ("Connecting…" if opener.target and not link else ""), "accent"


class StatusBar(QStatusBar):
    def __init__(self, session: Session, opener: Opener) -> None:
        super().__init__()
        self._session, self._opener = session, opener
        self.link, self.sources, self.nodes = Label(), Label(), Label(tone="muted")
        self.time = Label(tone="muted")
        self.alarms = button("", "Show the alarms", lambda: None)
        self.setContentsMargins(4, 0, 0, 0)
        self.addWidget(self.link)
        for widget in (self.alarms, self.sources, self.nodes, self.time):
            widget.setContentsMargins(6, 0, 6, 0)
            self.addPermanentWidget(widget)
        self.setMinimumHeight(self.alarms.sizeHint().height() + 4)

    def refresh(self) -> None:
        session, snapshot, target = self._session, self._session.snapshot, self._opener.target
        if isinstance(session.link, Online) and target and not session.stale:
            note = "" if session.link.role == "operator" else ", view only"
            note += ", until this window closes" * self._opener.runs_gateway
            kind = "Replay of" if session.playback else "● Live:"
            self.link.say(f"{kind} {target.title}{note}", "accent" if session.playback else "good")
        else:
            self.link.say("○ Not live" if target else "", "alarm")
        up, sources = sum(source.connected for source in snapshot.sources), len(snapshot.sources)
        text = f"{up} of {words.count(sources, 'source')} connected" if sources else ""
        self.sources.say("" if session.stale else text, "muted" if up == sources else "alarm")
        placed = sum(node.status != "lost" for node in snapshot.nodes.values())
        total = words.count(len(snapshot.nodes), "node")
        self.nodes.say(f"{placed:,} of {total} placed" if snapshot.nodes else "")
        live = snapshot is not NO_SNAPSHOT and not session.playback
        self.time.say(words.clock(snapshot.time, snapshot) if live else "")
        alarms = len(open_alarms(session.events))
        self.alarms.setText(f"⚠ {words.count(alarms, 'alarm')}")
        self.alarms.setVisible(bool(alarms))
