"""What stands where: the part of a site file that the engine uses, the log keeps and viewers see.

It holds no secret. Points are in the site's frame: metres, or longitude and latitude in degrees.
"""

from collections import Counter
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fieldfix.drivers.readings import MAX_NAME

MAX_NODES = 10_000

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME, pattern=r"\A[^\x00-\x1f\x7f]*\Z")]
Number = Annotated[float, Meta(ge=-1e9, le=1e9)]  # the bounds refuse NaN and infinity too
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Point = Annotated[tuple[Number, ...], Meta(min_length=2, max_length=3)]
XY = tuple[Number, Number]
LonLat = tuple[Annotated[float, Meta(ge=-180, le=360)], Annotated[float, Meta(ge=-90, le=90)]]
Polygon = Annotated[list[XY], Meta(min_length=3, max_length=10_000)]


class Section(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One table of a site file."""


class Place(Section):
    name: Name = "site"
    frame: Literal["local", "geographic"] | None = None  # None: see Layout.geographic
    origin: LonLat | None = None  # where x = y = 0 lies
    bearing: Number = 0.0  # of the y axis, in degrees clockwise from north
    outline: Polygon | None = None  # the area that a field with no model covers
    speed: Positive | None = None  # how fast nodes typically move, m/s
    tag_height: Number | None = None  # of every node that states no height of its own
    side: Literal["above", "below"] | None = None  # of the anchors' plane
    allow: list[Name] | None = None  # patterns; when given, other unnamed nodes are only listed

    def __post_init__(self) -> None:
        if self.outline:
            _check_area(self.outline)


class Sensor(Section):
    accuracy: Positive | None = None  # standard deviation, in the field's unit
    offset: Number = 0.0  # subtracted from each reading


class Node(Section):
    position: Point | None = None
    lonlat: LonLat | None = None
    std: Positive | None = None  # of the stated position, m
    height: Number | None = None
    offset: Number = 0.0  # subtracted from each of the node's ranges, m
    aliases: list[Name] = []  # the ids that devices use for it
    sensors: dict[Name, Sensor] = {}  # by quantity

    def __post_init__(self) -> None:
        if self.position and self.lonlat:
            raise ValueError("give position or lonlat, not both")


class Field(Section):
    model: str | None = None  # a path from the site file's folder
    unit: Name | None = None


class Zone(Section):
    polygon: Polygon
    keep_out: bool = False  # plans put no sensor here

    def __post_init__(self) -> None:
        _check_area(self.polygon)


class Background(Section):
    image: str  # a path from the site file's folder
    corner: XY = (0.0, 0.0)  # where the picture's lower left corner lies
    width: Positive = 10.0
    rotation: Number = 0.0  # degrees anticlockwise about the corner
    flip: bool = False  # mirrored left to right


class Exclusions(Section):
    links: list[tuple[Name, Name]] = []
    sensors: list[tuple[Name, Name]] = []  # node and quantity


class Layout(Section):
    site: Place = field(default_factory=Place)
    anchors: Annotated[dict[Name, Point], Meta(max_length=MAX_NODES)] = {}
    nodes: Annotated[dict[Name, Node], Meta(max_length=MAX_NODES)] = {}
    fields: dict[Name, Field] = {}
    zones: dict[Name, Zone] = {}
    background: Background | None = None
    exclude: Exclusions = field(default_factory=Exclusions)
    targets: dict[Name, XY] = {}  # the accepted plan: where each node should go

    def __post_init__(self) -> None:
        self._check_anchors()
        self._check_frame()
        aliases = Counter(alias for node in self.nodes.values() for alias in set(node.aliases))
        for name, node in self.nodes.items():
            if name in self.anchors and (node.position or node.lonlat):
                raise ValueError(f"{name} has a position under both [anchors] and [nodes]")
            for alias in set(node.aliases) - {name}:
                if aliases[alias] > 1 or alias in self.nodes or alias in self.anchors:
                    raise ValueError(f"the alias {alias} of {name} also names another node")

    @property
    def geographic(self) -> bool:
        """Unless stated, a site is geographic when it gives positions only as `lonlat`."""
        if self.site.frame:
            return self.site.frame == "geographic"
        nodes = self.nodes.values()
        local = self.anchors or self.site.origin or any(node.position for node in nodes)
        return not local and any(node.lonlat for node in nodes)

    @property
    def paths(self) -> list[str]:
        """The models and picture that the layout refers to."""
        models = [field.model for field in self.fields.values() if field.model]
        return [*models, self.background.image] if self.background else models

    @property
    def keep_outs(self) -> list[Polygon]:
        return [zone.polygon for zone in self.zones.values() if zone.keep_out]

    def _check_anchors(self) -> None:
        if len({len(point) for point in self.anchors.values()}) > 1:
            flat = min(self.anchors, key=lambda name: len(self.anchors[name]))
            raise ValueError(f"anchor {flat} has no height but others do; give all or none")
        standing: dict[Point, str] = {}
        for name, point in self.anchors.items():
            if standing.setdefault(point, name) != name:
                raise ValueError(f"anchors {standing[point]} and {name} have the same position")

    def _check_frame(self) -> None:
        if not self.geographic:
            for name, node in self.nodes.items():
                if node.lonlat and not self.site.origin:
                    raise ValueError(f"{name} has a lonlat, so this local site needs site.origin")
            return
        if self.site.origin or self.site.bearing:
            raise ValueError("a geographic site takes no origin or bearing")
        stated = {name: node.position for name, node in self.nodes.items() if node.position}
        for name, (lon, lat, *_) in (self.anchors | stated).items():
            if not (-180 <= lon <= 360 and abs(lat) <= 90):
                raise ValueError(f"the site is geographic, but {name} is not at [lon, lat]")


def _check_area(polygon: Polygon) -> None:
    x0, y0 = polygon[0]
    sides = pairwise((x - x0, y - y0) for x, y in polygon)
    if all(ax * by == ay * bx for (ax, ay), (bx, by) in sides):
        raise ValueError("the polygon's corners lie in one line, so it has no area")
