"""A site's layout from a site file or a log, and a table of anchors."""

import logging
from pathlib import Path

import msgspec

from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.runtime.batch.recordings import logged_layout
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.site import load_site

log = logging.getLogger(__name__)

# Each may be of the ground or of the anchor, and a depth may have either sign.
VERTICAL = ("alt", "altitude", "elev", "elevation", "depth", "h")


def load_layout(
    site: Path | None, anchors: Path | None, recording: Path | None = None, **settings: object
) -> Layout:
    """With no site file, a log's last settings apply. `settings` go into the table [site]."""
    layout = load_site(site).layout if site else logged_layout(recording) if recording else Layout()
    plain = msgspec.to_builtins(with_anchors(layout, anchors) if anchors else layout)
    plain["site"] = plain.get("site", {}) | {k: v for k, v in settings.items() if v is not None}
    return msgspec.convert(plain, Layout)


def with_anchors(layout: Layout, path: Path) -> Layout:
    """The layout with the table's anchors in place of its own, and their std and offset."""
    table = read_nodes(path, prefer_lonlat=layout.geographic)
    plain = msgspec.to_builtins(layout) | {"anchors": table.positions}
    plain.setdefault("site", {})["frame"] = "geographic" if table.geographic else "local"
    flat = all(len(point) == 2 for point in table.positions.values())
    if flat and (heights := [c.title for c in table.table.columns if c.key in VERTICAL]):
        log.warning("%s: %r is not used; to solve in 3D, give z, upwards", path, heights[0])
    for setting in ("std", "offset"):
        column = table.amounts(setting, "m")
        for name in table.positions.keys() & column:
            if column[name]:
                plain.setdefault("nodes", {}).setdefault(name, {})[setting] = column[name]
    try:
        return msgspec.convert(plain, Layout)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {error}") from None
