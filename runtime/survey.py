"""What is stated about a site, by its layout and by its devices, in the form the engine uses."""

from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from fieldfix.drivers.units import canonical
from fieldfix.runtime.advice import geometry_warnings
from fieldfix.runtime.frames import REACH, Frame, central_longitude, wrap
from fieldfix.runtime.layout import Layout, Node
from fieldfix.runtime.updates import Point
from fieldfix.solvers.arrays import Floats

if TYPE_CHECKING:
    from fieldfix.solvers.fields import FieldModel

GPS_STD = 3.0  # metres, where neither the receiver nor the site file gives one
UNNAMED = Node()


class Survey:
    def __init__(
        self,
        layout: Layout,
        heard_anchors: Mapping[str, Point],
        first_lonlat: tuple[float, float] | None,
        models: Mapping[str, "FieldModel"],
    ) -> None:
        """A layout that fixes no frame takes it from a geographic model or the first GPS fix."""
        self.layout = layout
        self.frame = Frame.of(layout)
        grid_lonlat = next((model.coords for model in models.values() if model.geographic), None)
        nodes = layout.nodes
        stated = {name: node.position for name, node in nodes.items() if node.position}
        local = layout.site.frame or layout.site.origin or layout.anchors or stated or heard_anchors
        geographic = layout.geographic or (not local and (first_lonlat or grid_lonlat is not None))
        if geographic:
            self.frame, heard_anchors = Frame(True, self.frame.origin or first_lonlat), {}
        for name, node in nodes.items():
            if node.lonlat:
                stated[name] = tuple(self.frame.from_lonlat(node.lonlat).tolist())

        aliases = {alias: name for name, node in nodes.items() for alias in node.aliases}
        heard = {aliases.get(device, device): point for device, point in heard_anchors.items()}
        given = stated | layout.anchors
        heard = {name: point for name, point in heard.items() if name not in given}
        # Kits leave the factory with every anchor at the same point.
        spots = Counter([*heard.values(), *layout.anchors.values()])
        self.unsurveyed = [name for name, point in heard.items() if spots[point] > 1]
        heard = {name: point for name, point in heard.items() if spots[point] == 1}
        self.dim = min(map(len, (layout.anchors or heard or stated).values()), default=2)
        heard = {name: point[: self.dim] for name, point in heard.items() if len(point) >= self.dim}
        self.anchors = heard | layout.anchors
        self.stated = {name: self._with_height(name, point) for name, point in stated.items()}
        self.stated |= self.anchors

        self._longitude = None
        if geographic:
            longitudes = [point[0] for point in self.stated.values()] or [(first_lonlat or (0,))[0]]
            window = longitudes if grid_lonlat is None else grid_lonlat[:, 0]
            self._longitude = central_longitude(window)

        self.names = aliases | {name: name for name in (*nodes, *self.stated)}
        self.excluded_links = {(min(link), max(link)) for link in layout.exclude.links}
        self.excluded_sensors = set(layout.exclude.sensors)
        self.units = {
            name: canonical((models[name].unit if name in models else "") or field.unit or "")
            for name, field in layout.fields.items()
        }

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the anchors."""
        site, frame = self.layout.site, self.frame
        # Anchors in one plane are no fault once the nodes' height or side is known.
        dim = 2 if site.side or site.tag_height is not None else 3
        near = {name: at[:dim] for name, at in self.anchors.items() if frame.in_plane(at)}
        found = geometry_warnings({name: frame.to_metres(at).tolist() for name, at in near.items()})
        if self.anchors and self.dim == 2 and site.tag_height is not None:
            found.append("tag_height is not used, as the anchors have no z: give them as [x, y, z]")
        if far := [name for name in self.anchors if name not in near]:
            reach = f"{REACH / 1000:.0f} km from the first"
            found.append(f"anchors over {reach} are not used: {', '.join(far)}")
        if self.unsurveyed:
            found.append(
                f"anchors {', '.join(self.unsurveyed)} each state the same position as another, "
                "so they are not used: give their positions in the site file"
            )
        return found

    def node(self, name: str) -> Node:
        return self.layout.nodes.get(name, UNNAMED)

    def allows(self, name: str) -> bool:
        patterns = self.layout.site.allow
        return patterns is None or any(fnmatchcase(name, pattern) for pattern in patterns)

    def on_map(self, points: Floats) -> Floats:
        """The points with all longitudes in one window, so that nodes lie over their field."""
        return points if self._longitude is None else wrap(points, self._longitude)

    def _with_height(self, name: str, point: Point) -> Point:
        height = self.node(name).height
        return point if len(point) == 3 or height is None else (*point, height)
