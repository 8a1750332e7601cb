"""The map with its controls: chooses what to draw from the session, and what a click means."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QPainter, QShortcut
from PySide6.QtWidgets import QComboBox, QMenu, QPushButton, QSizePolicy, QSplitter, QWidget

from fieldfix.gui import words
from fieldfix.gui.map.backdrop import Backdrop
from fieldfix.gui.map.canvas import Canvas
from fieldfix.gui.map.furniture import ColorBar, Legend, draw_notice, draw_scale_bar
from fieldfix.gui.map.network import Network
from fieldfix.gui.map.paint import View
from fieldfix.gui.map.scene import Scene, unit_lengths
from fieldfix.gui.map.shading import ASPECTS, Shading
from fieldfix.gui.map.side import SideView
from fieldfix.gui.map.site import draw_moves, draw_zone, pending_moves
from fieldfix.gui.map.tools import AnchorDrag, Sketch
from fieldfix.gui.quantities import ask_quantity, unmapped
from fieldfix.gui.session import NO_SNAPSHOT, Session
from fieldfix.gui.widgets import Label, boxed, button, column, row, set_choices, tipped
from fieldfix.runtime.frames import wrap
from fieldfix.runtime.moves import action
from fieldfix.runtime.updates import FieldState
from fieldfix.solvers.arrays import Floats

NOWHERE = np.nan, np.nan

# Each layer's shortcut, and whether it is on at first.
LAYERS = {
    "Field": ("Ctrl+Shift+F", True),
    "Coverage": ("Ctrl+Shift+C", False),
    "Picture": ("", True),
    "Zones": ("", True),
    "Links": ("Ctrl+Shift+L", True),
    "Flagged links": ("", True),
    "Trails": ("Ctrl+Shift+T", True),
    "Error ellipses": ("", True),
    "Names": ("Ctrl+Shift+N", True),
    "Sensor values": ("", False),
    "Targets": ("", True),
    "Side view": ("", True),
}


class MapView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.shown = {name for name, (_, on) in LAYERS.items() if on}
        self.network, self.backdrop = Network(self.shown), Backdrop(session)
        self.shading: Shading | None = None
        self.radio_range: float | None = None  # for the coverage
        self._drawn = NO_SNAPSHOT
        self._centre = 0.0  # of the window of longitudes in which nodes and fields arrive
        self._pointer: Floats | None = None
        self.canvas = Canvas([self._draw_picture, self._draw_shading, self._draw_zones])
        self.sketch = Sketch(self.canvas)
        self.drag = AnchorDrag(self.canvas, session, self.network.labels, self.to_map)
        self.canvas.layers += [self.network.draw, self._draw_plan, self.sketch.draw]
        self.canvas.layers += [self.drag.draw, self.network.labels.draw, self._draw_furniture]
        self.side = SideView(session, self.shown)
        self.color_bar = ColorBar()
        self._build()
        for signal in (session.changed, self.backdrop.ready, self.drag.moved):
            signal.connect(self.refresh)
        session.selected.connect(self._show_selection)
        session.opened.connect(self._start_over)
        self.canvas.clicked.connect(self._click)
        self.canvas.hovered.connect(self._hover)
        for key, act in [
            ("Esc", self._escape),
            ("Return", self.sketch.finish),
            ("Enter", self.sketch.finish),
            ("Backspace", self.sketch.take_back),
        ]:
            QShortcut(key, self.canvas, act, context=Qt.ShortcutContext.WidgetShortcut)

    def _build(self) -> None:
        self.quantity = tipped(QComboBox(), "The quantity shown under the nodes")
        self.aspect = tipped(QComboBox(), "The field, its standard error, or how unusual it is")
        self.aspect.addItems(ASPECTS)
        for box in (self.quantity, self.aspect):
            box.activated.connect(self.refresh)
        self.layers_menu = QMenu("&Layers", self)
        self.switches = {name: self._add_switch(name, key) for name, (key, _) in LAYERS.items()}
        layers = tipped(QPushButton("Layers"), "Choose what the map shows")
        layers.setMenu(self.layers_menu)
        self.readout = Label(tone="muted")
        self.readout.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.readout.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        fit = button("Fit", "Zoom to show the whole site, and keep it in view (Ctrl+0)", self.fit)
        self.start_map = button(
            "Map a quantity…",
            "Show what the sensors measure as a field between them",
            lambda: ask_quantity(self, self.session),
        )
        bar = row(layers, fit, self.start_map, self.quantity, self.aspect, self.readout)
        bar.setStretchFactor(self.readout, 1)
        bar.setContentsMargins(6, 4, 6, 4)
        plan = row(self.canvas, self.color_bar)
        views = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        views.addWidget(boxed(plan))
        views.addWidget(self.side)
        views.setSizes([6200, 3800])  # a ratio
        sheet = column(views, Legend(), margin=0)
        self.sheet = boxed(sheet)  # what a saved picture shows
        whole = column(bar, self.sketch, self.sheet, margin=0)
        whole.setStretchFactor(self.sheet, 1)
        for layout in (plan, sheet, whole):
            layout.setSpacing(0)
        self.setLayout(whole)

    def _add_switch(self, name: str, shortcut: str) -> QAction:
        def switch(on: bool) -> None:
            (self.shown.add if on else self.shown.discard)(name)
            self.refresh()

        item = self.layers_menu.addAction(name)
        item.setShortcut(shortcut)
        item.setCheckable(True)
        item.setChecked(name in self.shown)
        item.toggled.connect(switch)
        return item

    def fit(self) -> None:
        self.canvas.fit()
        self.side.canvas.fit()

    def to_map(self, points: Floats) -> Floats:
        """The site file may write a longitude in another window than the map's."""
        return wrap(points, self._centre) if self.session.setup.geographic else points

    def refresh(self) -> None:
        session, network = self.session, self.network
        geographic = session.setup.geographic
        if session.snapshot is not self._drawn:
            self._drawn, network.scene = session.snapshot, Scene(session.snapshot, geographic)
        network.set_trails(session.trails)
        set_choices(self.quantity, list(session.snapshot.fields))
        network.quantity = self.quantity.currentText()
        for box in (self.quantity, self.aspect):
            box.setVisible(bool(network.quantity))
            box.setEnabled("Field" in self.shown and "Coverage" not in self.shown)
        self.start_map.setVisible(
            not (network.quantity or session.read_only) and bool(unmapped(session.snapshot))
        )
        self.backdrop.fetch_picture()
        self.shading = self._choose_shading()
        self.color_bar.show_scale(self.shading.scale if self.shading else None)
        self.side.show_scene(network.scene)
        self.canvas.label_site(geographic)
        self._keep_in_view()
        self._hover(self._pointer)
        self.canvas.redraw()

    def _choose_shading(self) -> Shading | None:
        if "Coverage" in self.shown:
            nodes = self.network.scene.nodes.items()
            heard = {
                n: node.position for n, node in nodes if node.basis == "anchor" and node.position
            }
            anchors = np.reshape([at[:2] for at in (heard | self.drag.anchors).values()], (-1, 2))
            return self.backdrop.coverage(self.to_map(anchors), self.radio_range)
        if "Field" in self.shown:
            return self.backdrop.field(self.network.quantity, self.aspect.currentText())
        return None

    def _keep_in_view(self) -> None:
        layout, geographic = self.session.layout, self.session.setup.geographic
        sites = self.backdrop.sites(self.network.quantity)
        parts = [sites.bounds, self.network.points] if sites else [self.network.points]
        if len(longitudes := parts[0][:, 0]):
            self._centre = (longitudes.min() + longitudes.max()) / 2
        if self.shading:
            parts.append(self.shading.sites.bounds)
        if self.backdrop.picture and layout.background and "Picture" in self.shown:
            parts.append(self.backdrop.picture.corners(layout.background, geographic))
        if not len(points := np.concatenate(parts)):
            return
        east, north = unit_lengths(round(points[:, 1].min() + points[:, 1].max()) / 2, geographic)
        whole_world = geographic and np.ptp(points[:, 1]) > 90
        self.canvas.set_aspect(1.0 if whole_world else east / north)
        self.canvas.follow(points, least=2 / north)

    def _start_over(self) -> None:
        self.sketch.cancel()
        self.fit()

    def _escape(self) -> None:
        if not self.sketch.active:
            self.session.select(None)
        self.sketch.cancel()
        self.drag.cancel()

    def _click(self, pixel: Floats) -> None:
        if self.sketch.active:
            self.sketch.add(pixel)
        elif (view := self.canvas.view()).shows(pixel):
            self.session.select(self.network.pick(view, pixel))

    def _show_selection(self) -> None:
        chosen = self.network.selection = self.session.selection
        if chosen and chosen.kind != "link" and chosen.node in self.network.scene.index:
            self.canvas.reveal(self.network.points[self.network.scene.index[chosen.node]])
        self.canvas.redraw()

    def _hover(self, pixel: Floats | None) -> None:
        self._pointer, parts = pixel, []
        if pixel is not None and (view := self.canvas.view()).shows(pixel):
            if self.shading and (value := self.shading.value_at(view, pixel)) is not None:
                parts.append(words.amount(value, self.shading.scale.unit))
            parts.append(words.place(tuple(view.points(pixel)), self.session.setup.geographic))
        field = self.session.snapshot.fields.get(self.network.quantity)
        self.readout.setText("  at  ".join(parts) or (_provenance(field) if field else ""))

    def _draw_picture(self, painter: QPainter, view: View) -> None:
        picture, background = self.backdrop.picture, self.session.layout.background
        if picture and background and "Picture" in self.shown:
            picture.draw(painter, view, background, self.session.setup.geographic)

    def _draw_shading(self, painter: QPainter, view: View) -> None:
        if self.shading:
            self.shading.draw(painter, view)

    def _draw_zones(self, painter: QPainter, view: View) -> None:
        for name, zone in self.session.layout.zones.items() if "Zones" in self.shown else ():
            points = np.array(zone.polygon)
            points += self.to_map(points[:1]) - points[:1]
            draw_zone(painter, view, self.network.labels, name, view.pixels(points), zone.keep_out)

    def _draw_plan(self, painter: QPainter, view: View) -> None:
        session, proposal = self.session, self.session.planning.proposal
        if proposal or ("Targets" in self.shown and session.layout.targets):
            moves = proposal.moves if proposal else pending_moves(session.layout, session.snapshot)
            moves = [move for move in moves if action(move) != "stay"]
            ends = [(move.start or NOWHERE, move.target or NOWHERE) for move in moves]
            pixels = view.pixels(self.to_map(np.reshape(ends, (-1, 2, 2))))
            draw_moves(painter, view, self.network.labels, moves, pixels, dashed=not proposal)

    def _draw_furniture(self, painter: QPainter, view: View) -> None:
        draw_scale_bar(painter, view, self.session.setup.geographic)
        draw_notice(painter, view, *self.notice())

    def notice(self) -> tuple[str, bool]:
        """Why the map is stale, empty or incomplete, and whether that concerns all of it."""
        session, snapshot = self.session, self.session.snapshot
        if session.stale:
            return f"NOT LIVE\nThe site as it was at {words.clock(snapshot.time, snapshot)}", True
        if snapshot is NO_SNAPSHOT:
            return "Waiting for the first data…" if session.online else "Not connected.", True
        if "Coverage" in self.shown:
            return self.backdrop.coverage_note, False
        if snapshot.hint or not self.network.scene.names:
            hint = words.sentence(snapshot.hint or "no node has a position yet")
            return hint, not (self.network.scene.names or self.shading or self.backdrop.picture)
        field = snapshot.fields.get(self.network.quantity)
        if field and field.reason and "Field" in self.shown:
            return f"No map of {self.network.quantity}: {field.reason}.", False
        return "" if session.setup.anchored else "No anchors: positions are only relative.", False


def _provenance(field: FieldState) -> str:
    """How far the map can be trusted."""
    if field.reason:
        return ""
    origin = "From" if field.learned else "Interpolated from"
    text = f"{origin} {words.count(field.sensors, 'sensor')}"
    error = words.amount(field.expected_error, field.unit, 2)
    return f"{text}, expected error {error}" if error else text
