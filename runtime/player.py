"""Plays a recording to viewers over the link: play, pause, step and seek."""

from collections.abc import Callable, Iterator
from math import inf, nextafter
from pathlib import Path
from threading import Event
from time import monotonic

from fieldfix.runtime import commands, queries
from fieldfix.runtime.commands import Answer, Command
from fieldfix.runtime.inputs import Checkpoint, Input, Tick
from fieldfix.runtime.link.server import LinkServer
from fieldfix.runtime.recording import Recording
from fieldfix.runtime.scan import Scan
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import Playback, Update
from fieldfix.runtime.view import View

FRAME_S = 1 / 30
NEAR_S = 5.0  # a seek this far ahead plays on, without going to a checkpoint


class Player:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.scan = Scan(recording)
        self.time = recording.start  # where the engine is, or is heading
        self.speed = 1.0
        self.playing = False
        self._view = View(recording.engine())
        self._rewind(None)
        self._step()

    @property
    def behind(self) -> bool:
        return self._next is not None and self._next.time <= self.time

    def handle(self, command: Command) -> Answer:
        match command:
            case commands.Play():
                if self.time >= self.recording.end:
                    self._seek(self.recording.start)
                self.speed, self.playing = command.speed, True
            case commands.Pause():
                self.playing = False
            case commands.Step(back=True):
                self.playing = False
                self._seek(nextafter(self.engine.state.ticked, -inf))
                self.catch_up(inf)
                self.time = max(self.engine.state.ticked, self.recording.start)
            case commands.Step():
                self.playing = False
                self._step()
            case commands.Seek():
                self._seek(command.time)
            case commands.Action():
                raise ValueError("a replay cannot be changed")
            case _:
                # The scan's recorder also knows the time before the last seek.
                recorder = self.scan.engine.recorder
                if not recorder.since <= self.engine.time <= self.scan.engine.time:
                    recorder = self.engine.recorder
                return queries.answer(command, self.engine, recorder, self.time)
        return None

    def elapse(self, seconds: float) -> None:
        """Where solving cannot keep the pace, playback slows down and skips nothing."""
        if self.playing and not self.behind:
            self.time = min(self.time + self.speed * seconds, self.recording.end)
            self.playing = self.time < self.recording.end

    def catch_up(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while self.behind and monotonic() < deadline:
            self._apply_next()

    def updates(self) -> list[Update]:
        start, end = self.recording.start, self.recording.end
        shown = max(self.engine.time, start) if self.behind else self.time
        playback = Playback(start, end, self.time, self.speed, self.playing)
        return [playback, *self._view.updates([], shown)]

    def _step(self) -> None:
        self.catch_up(inf)
        while self._next and not isinstance(self._apply_next(), Tick):
            pass
        self.time = min(max(self.engine.time, self.time), self.recording.end)

    def _seek(self, time: float) -> None:
        self.time = min(max(time, self.recording.start), self.recording.end)
        if self.engine.time <= self.time <= self.engine.time + NEAR_S:
            return
        if not self.recording.settings:
            self._rewind(self.time)
            return
        checkpoint = self.scan.checkpoint(self.time)
        if self.time < self.engine.time or (checkpoint and checkpoint.time > self.engine.time):
            self._rewind(checkpoint.time if checkpoint else None, checkpoint)

    def _rewind(self, start: float | None, checkpoint: Checkpoint | None = None) -> None:
        self.engine = self._view.engine = self.recording.engine()
        if checkpoint:
            self.engine.restore(checkpoint)
        self._inputs: Iterator[Input] = self.recording.inputs(self.engine, start)
        self._next = next(self._inputs, None)

    def _apply_next(self) -> Input | None:
        item = self._next
        if item:
            self.engine.apply(item)
            self._next = next(self._inputs, None)
        return item


def serve(
    recording: Recording, announce: Callable[[str], None], wanted: Callable[[], bool]
) -> None:
    """Serve on a free loopback port, which is announced, for as long as it is `wanted`."""
    player, woken = Player(recording), Event()
    with LinkServer(Server("127.0.0.1:0"), Path(), woken.set) as link:
        announce(link.url)
        marks, stale = player.scan.marks(), True
        last = marked = shown = monotonic()
        while wanted():
            stale |= woken.is_set() or player.playing or player.behind
            woken.clear()
            player.elapse(monotonic() - last)
            last = monotonic()
            for request in link.requests():
                try:
                    request.answer(player.handle(request.command))
                except (OSError, ValueError) as error:
                    request.refuse(str(error))
            player.catch_up(FRAME_S if player.playing else 15 * FRAME_S)
            if stale and (not player.playing or last - shown >= FRAME_S):
                link.publish([*player.updates(), marks])
                stale, shown = player.behind, last
            if not player.scan.done and not player.behind:
                player.scan.advance(FRAME_S / 2)
                if player.scan.done or last - marked > 1:
                    marks, marked, stale = player.scan.marks(), last, True
            elif not player.behind:
                woken.wait(last + FRAME_S - monotonic() if player.playing else 0.2)
