"""What lies under the nodes and has to be fetched or prepared first: picture, field, coverage."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from fieldfix.gui.map.raster import rasterize
from fieldfix.gui.map.shading import Shading, Sites
from fieldfix.gui.map.site import Picture
from fieldfix.gui.session import Latest, Session
from fieldfix.runtime.commands import Coverage, Data, GetCoverage, GetFile
from fieldfix.runtime.updates import Grid
from fieldfix.solvers.arrays import Floats


class Backdrop(QObject):
    ready = Signal()  # something that was being fetched or prepared has come

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._coverage_query = Latest(session)
        self._reset()
        session.opened.connect(self._reset)

    def _reset(self) -> None:
        self.picture: Picture | None = None
        self._picture_hash: str | None = None
        self._sites: dict[str, Sites | None] = {}  # by grid id; None while being prepared
        self._field: tuple[object, str, Shading] | None = None
        self._coverage: Shading | None = None
        self._coverage_asked: GetCoverage | None = None
        self.coverage_note = ""

    def fetch_picture(self) -> None:
        session, background = self._session, self._session.layout.background
        wanted = session.setup.files.get(background.image) if background else None
        if wanted == self._picture_hash:
            return
        self._picture_hash, self.picture = wanted, None

        def decode(answer: Data) -> None:
            session.tasks.run(lambda: Picture(answer.data), keep)

        def keep(picture: Picture) -> None:
            if wanted == self._picture_hash:
                self.picture = picture
                self.ready.emit()

        def refused(cause: str) -> None:
            if session.online:
                session.failed.emit(cause)
            else:
                self._picture_hash = None  # ask again on reconnecting

        if wanted:
            session.send(GetFile(wanted), decode, refused)

    def sites(self, quantity: str) -> Sites | None:
        if not (grid := self._session.grids.get(quantity)):
            return None
        if grid.id not in self._sites:
            current = {each.id for each in self._session.grids.values()}
            self._sites = {key: self._sites[key] for key in self._sites.keys() & current}
            self._sites[grid.id] = None
            self._session.tasks.run(lambda: _prepare(grid), self._keep_sites)
        return self._sites[grid.id]

    def field(self, quantity: str, aspect: str) -> Shading | None:
        state, field = self._session.snapshot.fields.get(quantity), self._session.maps.get(quantity)
        if not state or state.reason or not field:
            return None
        sites = self.sites(quantity)
        if not sites or sites.grid != field.grid:  # between two grids, the last map is best
            return self._field[2] if self._field and self._field[1] == quantity + aspect else None
        if not self._field or self._field[0] is not field or self._field[1] != quantity + aspect:
            self._field = (
                field,
                quantity + aspect,
                Shading.of_field(sites, field, aspect, state.unit),
            )
        return self._field[2]

    def coverage(self, points: Floats, radio_range: float | None) -> Shading | None:
        """The expected position error among and around anchors at these points."""
        if len(points) < 3:
            self.coverage_note, self._coverage_asked = "Coverage needs three anchors or more.", None
            return None
        margin = 0.25 * np.ptp(points, axis=0).max()
        corners = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
        (left, bottom), (right, top) = corners.tolist()
        query = GetCoverage(points.tolist(), (left, bottom), (right, top), radio_range)
        if query != self._coverage_asked and self._session.online:
            self._coverage_asked = query
            self._coverage_query.send(query, lambda answer: self._keep_coverage(answer, corners))
        return self._coverage

    def _keep_sites(self, sites: Sites) -> None:
        self._sites[sites.grid] = sites
        self.ready.emit()

    def _keep_coverage(self, answer: Coverage | str, corners: Floats) -> None:
        if isinstance(answer, str):
            self._coverage, self.coverage_note = None, answer
            if not self._session.online:
                self._coverage_asked = None  # ask again on reconnecting
        else:
            self._coverage = Shading.of_coverage(answer, corners)
            self.coverage_note = f"For a range noise of {answer.noise:.2g} m. Blank: no fix."
        self.ready.emit()


def _prepare(grid: Grid) -> Sites:
    points = np.frombuffer(grid.points).reshape(-1, 2)
    return Sites(
        grid.id, points, np.array([points.min(axis=0), points.max(axis=0)]), rasterize(points)
    )
