"""Draws nodes and links, from above or from the side."""

from collections.abc import Container

import numpy as np
from PySide6.QtGui import QPainter

from fieldfix.gui import words
from fieldfix.gui.map.labels import Label, Labels, Rank
from fieldfix.gui.map.paint import (
    Marker,
    View,
    draw_lines,
    draw_markers,
    pen,
)
from fieldfix.gui.map.scene import CIRCLE, FLAGS, OPACITY, SQUARE, TRIANGLE, Scene, unit_lengths
from fieldfix.gui.subjects import Subject
from fieldfix.runtime.updates import Trails
from fieldfix.solvers.arrays import Floats

CONFIDENCE = 2.448  # standard deviations: an ellipse that holds 95%
CROWD = 400  # nodes in view; more are drawn small and unnamed, with only the largest ellipses
MAX_TRAIL_POINTS = 12_000
SMOOTH_PIXELS = 150_000  # of link in all; longer takes too long to draw with smoothing


class Network:
    def __init__(self, shown: Container[str], axes: tuple[int, int] = (0, 1)) -> None:
        self.shown = shown
        self.axes = axes
        self.scene = Scene()
        self.labels = Labels()
        self.trails: Floats = np.empty((0, 0, 2))
        self._trailing: list[str] = []  # whose they are
        self.selection: Subject | None = None
        self.quantity = ""  # whose values stand beside the names

    @property
    def points(self) -> Floats:
        return self.scene.points[:, self.axes]

    def set_trails(self, trails: Trails) -> None:
        self._trailing = trails.nodes
        self.trails = np.frombuffer(trails.points).reshape(len(trails.nodes) or 1, -1, 2)

    def pick(self, view: View, at: Floats) -> Subject | None:
        return self.scene.pick(view.pixels(self.points), at, "Links" in self.shown)

    def draw(self, painter: QPainter, view: View) -> None:
        pixels = view.pixels(self.points)
        self._draw_links(painter, view, pixels)
        if "Trails" in self.shown:
            self._draw_trails(painter, view)
        self._draw_lost(painter, view)
        if "Error ellipses" in self.shown:
            self._draw_ellipses(painter, view, pixels)
        self._draw_selection(painter, view, pixels)
        self._draw_nodes(painter, view, pixels)
        if "Names" in self.shown:
            self._name_nodes(view, pixels)

    def _draw_links(self, painter: QPainter, view: View, pixels: Floats) -> None:
        scene, colors = self.scene, view.colors
        lines = pixels[scene.ends]
        if scene.geographic:
            lines[np.ptp(scene.points[scene.ends, 0], axis=1) > 180] = np.nan  # across the seam
        if "Links" in self.shown:
            good = lines[scene.flags == FLAGS["good"]]
            ink = np.nansum(np.abs(good[:, 0] - good[:, 1]).max(axis=1).clip(0, 1000))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, bool(ink < SMOOTH_PIXELS))
            opacity = (0.3 if len(good) < 60 else 0.11) * min(view.ratio, 2)  # hairlines thin out
            draw_lines(painter, good, pen(colors.ink, opacity))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if "Flagged links" not in self.shown:
            return
        for flag, color, shape in [
            ("excluded", colors.muted, "bar"),
            ("outlier", colors.alarm, "cross"),
        ]:
            flagged = lines[scene.flags == FLAGS[flag]]
            if few := len(flagged) < 30:
                draw_lines(painter, flagged, pen(colors.paper, 0.45, 2.5))
            draw_lines(painter, flagged, pen(color, 1, 1.5 * few, dashed=True))
            draw_markers(painter, view, flagged.mean(axis=1), Marker(shape, color))

    def _draw_trails(self, painter: QPainter, view: View) -> None:
        if not self.trails.size:
            return
        trails = self.trails[view.shows(view.pixels(self.trails)).any(axis=1)]
        trails = trails[:, :: -(trails.size // 2 // MAX_TRAIL_POINTS + 1)].copy()  # newest first
        if self.scene.geographic:
            trails[:, 1:][np.abs(np.diff(trails[..., 0])) > 180] = np.nan
        width = 1.8 if trails.size < 4000 else 0
        draw_lines(painter, view.pixels(trails), pen(view.colors.ink, 0.65, width))

    def _draw_lost(self, painter: QPainter, view: View) -> None:
        """A node that has just lost its position lingers where its trail ends."""
        marker = Marker("circle", view.colors.ink, hollow=True, opacity=OPACITY["lost"])
        lost = [row for row, name in enumerate(self._trailing) if name not in self.scene.index]
        for row in lost[:CROWD]:
            last = view.pixels(self.trails[row, np.isfinite(self.trails[row, :, 0])][-1:])
            draw_markers(painter, view, last, marker)
            for x, y in last.tolist():
                text = f"{self._trailing[row]}: lost"
                self.labels.add(Label(Rank.NOTE, x, y, text, view.colors.muted))

    def _draw_ellipses(self, painter: QPainter, view: View, pixels: Floats) -> None:
        xx, xy, yy = self.scene.covariance.T
        if self.axes[1] == 2:
            xx, xy, yy = (xx, yy)[self.axes[0]], 0 * xy, self.scene.height_std**2
        scale = np.tile(view.scale, (len(pixels), 1)) * CONFIDENCE
        if self.scene.geographic:
            stretch = unit_lengths(0.0, True) * np.cos(
                np.radians(self.scene.points[:, [1]] * [1, 0])
            )
            scale /= np.c_[stretch, np.ones(len(pixels))][:, self.axes]
        # A Cholesky factor of the covariance takes the unit circle to the ellipse.
        a = np.sqrt(xx.clip(1e-18))
        b = xy / a
        c = np.sqrt((yy - b**2).clip(0))
        radius = np.abs(scale * np.c_[a, np.sqrt(yy.clip(0))]).max(axis=1, initial=0)
        seen = np.flatnonzero((radius > 6) & view.shows(pixels))  # a marker hides smaller ones
        seen = seen[np.argsort(radius[seen])[-CROWD:]]
        turn = np.linspace(0, 2 * np.pi, 41 if len(seen) < 100 else 17)
        x = np.outer(a[seen], np.cos(turn))
        y = np.outer(b[seen], np.cos(turn)) + np.outer(c[seen], np.sin(turn))
        outlines = pixels[seen, None] + np.stack([x, y], axis=-1) * scale[seen, None]
        draw_lines(painter, outlines, pen(view.colors.ink, 0.75))

    def _draw_selection(self, painter: QPainter, view: View, pixels: Floats) -> None:
        rows = self._chosen_rows()
        if len(rows) == 2:
            draw_lines(painter, pixels[None, rows], pen(view.colors.paper, 0.8, 5))
            draw_lines(painter, pixels[None, rows], pen(view.colors.accent, 1, 2.5))
        draw_markers(painter, view, pixels[rows], Marker("ring", view.colors.accent, hollow=True))

    def _draw_nodes(self, painter: QPainter, view: View, pixels: Floats) -> None:
        scene, colors = self.scene, view.colors
        small = "dot" if view.shows(pixels).sum() > CROWD else "circle"
        for code, shape in [(CIRCLE, small), (SQUARE, "square"), (TRIANGLE, "triangle")]:
            for opacity in np.unique(scene.opacity[scene.shapes == code]).tolist():
                alike = (scene.shapes == code) & (scene.opacity == opacity)
                marker = Marker(shape, colors.ink, hollow=opacity < 1, opacity=opacity)
                draw_markers(painter, view, pixels[alike], marker)
        for row, flag in scene.flagged:
            color = colors.muted if flag == "excluded" else colors.alarm
            draw_markers(painter, view, pixels[[row]], Marker("diamond", color, hollow=True))

    def _name_nodes(self, view: View, pixels: Floats) -> None:
        scene, seen = self.scene, view.shows(pixels)
        ranks = np.where(scene.shapes == TRIANGLE, Rank.ANCHOR, Rank.NODE)
        ranks[self._chosen_rows()] = Rank.CHOSEN
        rows = np.flatnonzero(seen & ((ranks != Rank.NODE) | (seen.sum() <= CROWD))).tolist()
        self.labels.avoid(pixels)
        for row, (x, y) in zip(rows, pixels[rows].tolist(), strict=True):
            color = view.colors.ink if scene.opacity[row] == 1 else view.colors.muted
            self.labels.add(Label(Rank(ranks[row]), x, y, self._label(row), color))

    def _chosen_rows(self) -> list[int]:
        names = self.selection.nodes if self.selection else ()
        return [self.scene.index[name] for name in names if name in self.scene.index]

    def _label(self, row: int) -> str:
        name = self.scene.names[row]
        sensor = self.scene.nodes[name].values.get(self.quantity)
        if sensor and "Sensor values" in self.shown:
            return f"{name}: {words.amount(sensor.value, sensor.unit, 3)}"
        return name
