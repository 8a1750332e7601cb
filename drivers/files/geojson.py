"""Polygons from GeoJSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_BYTES = 64 * 2**20


def read_polygons(path: Path, name: str | None = None) -> Any:
    """All the file's polygons, or those of the features with this name or id, as one shape."""
    import shapely
    from shapely.geometry import shape

    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path}: GeoJSON may hold {MAX_BYTES >> 20} MiB at most; simplify it")
    try:
        found = [
            (label, shape(geometry))
            for label, geometry in _polygons(json.loads(path.read_bytes()), None)
        ]
        valid = [shapely.make_valid(each) for label, each in found if name in (None, label)]
        area = shapely.union_all(valid)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
    except (
        *(AttributeError, LookupError, RecursionError, TypeError, ValueError),
        shapely.errors.ShapelyError,
    ) as error:
        raise ValueError(f"{path}: not valid GeoJSON ({error!r:.100})") from None
    if not area.area:
        labels = sorted({label for label, _ in found if label})[:10]
        raise ValueError(
            f"{path}: holds no polygon" + (f" named {name!r}, only {labels}" if name else "")
        )
    return area


def _polygons(item: Any, label: str | None) -> Iterator[tuple[str | None, Any]]:
    if item["type"] == "Feature":
        properties = {key.lower(): value for key, value in (item.get("properties") or {}).items()}
        label = str(properties.get("name", item.get("id", "")))
    elif item["type"] in ("Polygon", "MultiPolygon"):
        yield label, item
    for part in (*item.get("features", ()), *item.get("geometries", ()), item.get("geometry")):
        if part:
            yield from _polygons(part, label)
