"""A plan's constraints, from files and zones."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.nodes import read_axes
from fieldfix.drivers.files.table import Table, read_table
from fieldfix.runtime.batch.regions import Region, region_file
from fieldfix.runtime.batch.stations import convert, read_points
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.history import TABLES
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.models import Array
from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.fields import Constraints, Quota
from fieldfix.solvers.fields.grid import grid_of, in_metres

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    """The sites that a sensor could have."""

    present: Flags  # those with data
    points: Floats | None
    names: Array | None
    frame: Frame

    @property
    def coords(self) -> Floats:
        if self.points is None:
            raise ValueError("this needs the positions of the sites; give them with --nodes")
        return self.points

    def nearest(self, path: Path) -> dict[str, int]:
        """The site of each node in a table: the station of that name, or else the nearest."""
        stations = {} if self.names is None else {n: s for s, n in enumerate(self.names.tolist())}
        table = _read_places(path)
        if column := table.find("node"):
            ids = table.names(column)
            if stations.keys() >= {*ids}:
                return {name: stations[name] for name in ids}
            if not (table.find("x") or table.find("lon")):
                raise ValueError(f"{path}: the history has no station {min({*ids} - {*stations})}")
        points = read_points(path, self.frame)
        grid = grid_of(self.coords, self.present, self.frame.geographic)
        stencil = grid.stencil(np.array(list(points.values())))
        for name, covered in zip(points, stencil.covered, strict=True):
            if not covered:
                raise ValueError(f"{path}: {name} is off the field's grid, or on land")
        return dict(zip(points, stencil.nearest.tolist(), strict=True))


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A region is a zone of the site, FILE.geojson or FILE.geojson#NAME, or a table of nodes."""

    keep: Path | None = None
    forbid: tuple[str, ...] = ()
    within: str | None = None
    quotas: tuple[tuple[str, int, int | None], ...] = ()  # region, least and most
    costs: Path | None = None
    budget: float | None = None
    spacing: float = 0.0

    @property
    def files(self) -> list[Path | None]:
        regions = [*self.forbid, self.within or "", *(quota[0] for quota in self.quotas)]
        return [self.keep, self.costs, *(region_file(region)[0] for region in regions)]

    def on(self, sites: Candidates, layout: Layout) -> tuple[Constraints, dict[str, int]]:
        """These and the site's keep-out zones and outline; and each kept node's site."""

        def mask(region: str) -> Flags:
            if Path(region).suffix.lower() in TABLES:
                listed = list(sites.nearest(Path(region)).values())
                return np.isin(np.arange(len(sites.present)), listed)
            inside = Region.named(region, layout, sites.frame).holds(sites.coords, sites.frame)
            if not (inside & sites.present).any():
                log.warning("The region %s holds none of the field's sites", region)
            return inside

        forbidden = np.zeros(len(sites.present), bool)
        for region in (*self.forbid, *(name for name, z in layout.zones.items() if z.keep_out)):
            forbidden |= mask(region)
        if self.within:
            forbidden |= ~mask(self.within)
        elif layout.site.outline:
            outline = Region.polygon(layout.site.outline, Frame.of(layout))
            forbidden |= ~outline.holds(sites.coords, sites.frame)
        kept = sites.nearest(self.keep) if self.keep else {}
        owners: dict[int, str] = {}
        for name, site in kept.items():
            if owners.setdefault(site, name) != name:
                raise ValueError(f"{self.keep}: {owners[site]} and {name} share one site")
            if forbidden[site]:
                raise ValueError(f"{self.keep}: {name} is to stay, but its site is forbidden")
        constraints = Constraints(
            keep=list(owners),
            forbidden=forbidden,
            costs=_costs(self.costs, sites) if self.costs else None,
            budget=self.budget,
            quotas=[
                Quota(mask(region), least, most, region) for region, least, most in self.quotas
            ],
            spacing=self.spacing,
        )
        return constraints, kept


def count_nodes(path: Path) -> int:
    return _read_places(path).length


def _read_places(path: Path, *columns: str) -> Table:
    def accepts(has: set[str]) -> bool:
        return has >= {*columns} and ("node" in has or has >= {"x", "y"} or has >= {"lon", "lat"})

    return read_table(path, accepts, " and ".join([*columns, "node, x,y or lon,lat"]))


def _costs(path: Path, sites: Candidates) -> Floats:
    """Each site costs what the nearest row says, or the row with its station's name."""
    table = _read_places(path, "cost")
    costs = np.array(table.numbers(*table.find_all("cost")))
    if len(wrong := np.flatnonzero(~(costs >= 0))):
        raise table.error(int(wrong[0]), "the cost must be a number, zero or more")
    geographic = bool(table.find_all("lon", "lat")) and (
        sites.frame.geographic or not table.find("x")
    )
    if geographic or table.find_all("x", "y"):
        points = np.array(read_axes(table, geographic)[:2]).T
        if len(wrong := np.flatnonzero(np.isnan(points).any(axis=1))):
            raise table.error(int(wrong[0]), "the position is missing")
        return costs[_nearest(sites, convert(points, Frame(geographic), sites.frame, path))]
    rows: dict[str, int] = {}
    for row, name in enumerate(table.names(*table.find_all("node"))):
        if costs[rows.setdefault(name, row)] != costs[row]:
            raise table.error(row, f"{name!r} has two different costs")
    if sites.names is None:
        raise ValueError(f"{path}: needs positions, since the history names no stations")
    if lacking := {*sites.names.tolist()} - rows.keys():
        raise ValueError(f"{path}: has no cost for the station {min(lacking)}")
    return costs[[rows[name] for name in sites.names.tolist()]]


def _nearest(sites: Candidates, points: Floats) -> Indices:
    from scipy.spatial import KDTree

    tree = KDTree(in_metres(points, sites.frame.geographic))
    nearest: Indices = tree.query(in_metres(sites.coords, sites.frame.geographic))[1]
    return nearest
