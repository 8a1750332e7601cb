"""The site file: a layout, plus where readings come from and where results go."""

import json
import tomllib
from collections.abc import Mapping, MutableMapping
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Meta, field

from fieldfix.drivers.files.output import atomic
from fieldfix.runtime.layout import Layout, Name, Polygon, Positive, Section

VERSION = 1
MAX_BYTES = 4 * 2**20


class Login(Section, kw_only=True):
    """How to log in to a broker. Paths start at the site file's folder."""

    username: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    ca: str | None = None  # for mqtts://, in place of the system's authorities
    certificate: str | None = None
    key: str | None = None


class Source(Login, kw_only=True):
    serial: str | None = None
    mqtt: str | None = None
    simulate: str | None = None  # the name of a simulated site
    name: Name | None = None
    format: str = "json"
    options: dict[str, Any] = {}  # the format's own
    baud: Annotated[int, Meta(gt=0)] | None = None  # None: the format's own
    dtr: bool = True  # False spares a board that restarts when its port opens
    topic: str | None = None  # None: the format's own
    client_id: str | None = None
    timeout: Positive | None = None  # seconds of silence before a warning

    def __post_init__(self) -> None:
        if [self.serial, self.mqtt, self.simulate].count(None) != 2:
            raise ValueError("a source needs exactly one of serial, mqtt and simulate")


class Logging(Section):
    dir: str = "log"
    keep_mb: Positive | None = None  # old segments are deleted only past this


class Server(Section):
    listen: str = "127.0.0.1:8750"
    certificate: str | None = None
    key: str | None = None
    viewer_token_file: str | None = None
    operator_token_file: str | None = None


class Publish(Login, kw_only=True):
    mqtt: str
    prefix: str | None = None  # None: fieldfix/<site name>
    interval: Positive = 1.0  # least seconds between two messages about one node
    home_assistant: bool = False


class Relay(Login, kw_only=True):
    mqtt: str
    topic: str


class Site(Layout):
    version: int = VERSION
    sources: list[Source] = []
    log: Logging = field(default_factory=Logging)
    server: Server = field(default_factory=Server)
    publish: Publish | None = None
    relay: Relay | None = None

    @property
    def layout(self) -> Layout:
        return Layout(**{name: getattr(self, name) for name in Layout.__struct_fields__})


def load_site(path: Path) -> Site:
    return parse_site(_read(path), path)


def parse_site(text: str, path: Path) -> Site:
    """Raises ValueError that names `path` and the line or setting at fault."""
    _check_size(len(text.encode()), path)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    if isinstance(version := table.get("version"), int) and version > VERSION:
        raise ValueError(f"{path} has version {version}, which needs a newer fieldfix")
    try:
        site = msgspec.convert(table, Site)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {_fault(table, Site, '') or error}") from None
    zones = {f"zones.{name}": zone.polygon for name, zone in site.zones.items()}
    for setting, polygon in ({"site.outline": site.site.outline} | zones).items():
        if polygon and _crosses_itself(polygon, site.geographic):
            raise ValueError(
                f"{path}: {setting}: the polygon's sides cross; give its corners in order around it"
            )
    return site


def edit_site(path: Path, patch: Mapping[str, Any]) -> Site:
    """Merge `patch` into the file, keeping its comments; None deletes a key (RFC 7386).

    The file changes only if the result is valid.
    """
    text = patched(path, patch)
    site = parse_site(text, path)
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return site


def patched(path: Path, patch: Mapping[str, Any]) -> str:
    import tomlkit

    text = _read(path)
    document, wanted = tomlkit.parse(text), tomllib.loads(text)
    try:
        _merge(wanted, json.loads(json.dumps(patch)))  # with lists for tuples, as TOML has
        _merge(document, patch)
        text = tomlkit.dumps(document)
        # Among dotted keys, tomlkit can put a new table where it captures the lines below it.
        changed = difference(tomllib.loads(text), wanted)
    except (tomlkit.exceptions.TOMLKitError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"the edit cannot be written to {path.name}: {error}") from None
    if any(change != {} for change in changed.values()):
        raise ValueError(
            f"the edit cannot be written to {path.name}; in place of its dotted keys,"
            " write tables such as [nodes.NAME]"
        )
    return text


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The patch that turns `old` into `new`."""
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, Mapping) and isinstance(old.get(key), Mapping):
            if inner := difference(old[key], value):
                patch[key] = inner
        elif value != old.get(key):
            patch[key] = value
    return patch


def _crosses_itself(polygon: Polygon, geographic: bool) -> bool:
    import shapely  # only a site with polygons pays for these

    from fieldfix.runtime.frames import unbroken

    return not shapely.LinearRing(unbroken(polygon) if geographic else polygon).is_simple


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a site file")


def _read(path: Path) -> str:
    _check_size(path.stat().st_size, path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None


def _merge(table: MutableMapping[str, Any], patch: Mapping[str, Any]) -> None:
    for key, value in patch.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(table.get(key), MutableMapping):
            _merge(table[key], value)
        elif isinstance(value, Mapping):
            # Filled first: where a table is written in several places, tomlkit stores a copy.
            _merge(new := dict[str, Any](), value)
            table[key] = new
        else:
            table[key] = value


def _fault(value: Any, kind: Any, where: str) -> str | None:
    """The innermost setting at fault, by its full name, which msgspec leaves out."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at ")[0]
    else:
        return None
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    prefix = f"{where}." if where else ""
    parts = []
    if isinstance(value, dict) and get_origin(kind) is dict:
        parts = [(item, get_args(kind)[1], prefix + key) for key, item in value.items()]
    elif isinstance(value, list) and get_origin(kind) is list:
        parts = [(item, get_args(kind)[0], f"{where}[{n}]") for n, item in enumerate(value, 1)]
    elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Section):
        known = {each.name: each.type for each in msgspec.structs.fields(kind)}
        for key in sorted(value.keys() - known):
            close = get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"known here: {', '.join(known)}"
            return f"unknown setting {prefix}{key}; {hint}"
        parts = [(item, known[key], prefix + key) for key, item in value.items()]
    inner = filter(None, (_fault(*part) for part in parts))
    return next(inner, f"{where}: {cause}" if where else cause)
