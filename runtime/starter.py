"""The commented site file that a new site starts from."""

from collections.abc import Mapping
from typing import Any

import msgspec
import tomlkit

from fieldfix.drivers.decoders import find_format, make_decoder
from fieldfix.runtime.site import VERSION

# Where a format cannot do without options, a likely start.
NEEDED_OPTIONS: dict[str, dict[str, Any]] = {
    "columns": {"columns": ["temperature"]},
    "mapping": {"node_path": "node"},
}

# An edit adds keys at the end of a table, so [site] and [anchors] end with their own comments.
TEMPLATE = """\
# After an edit, run `fieldfix check` on this file. Paths start at its folder.
version = {version}

[site]
{name}\
# tag_height = 1.0          # metres; give it when the anchors all have the same z
# origin = [8.54, 47.37]    # longitude and latitude of x = y = 0, for geographic output
# allow = ["T*"]            # use only these nodes and those named below; others are just listed

[anchors]
# Where each anchor stands, in metres: [x, y], or [x, y, z] for all of them. Use the ids that
# `fieldfix sniff` shows. With none, positions are only relative to each other, unless the kit
# states its anchors itself, as a DWM1001 does.
# A0 = [0.0, 0.0]
# A1 = [20.0, 0.0]
# A2 = [20.0, 15.0]

{source}
[log]
dir = "log"
# keep_mb = 2000            # nothing is ever deleted unless this is set

# A node needs a table only for a name, a range offset, or a place that never changes.
# [nodes.pump]
# aliases = ["4CAD"]
# offset = 0.0              # metres taken off each of its ranges; see `fieldfix calibrate`
# position = [12.0, 4.5]

# A quantity to map between the nodes.
# [fields.temperature]
# model = "temperature.npz" # from `fieldfix plan`; without one, values are interpolated

# Send positions and events to a broker.
# [publish]
# mqtt = "mqtt://127.0.0.1"
# home_assistant = true

# Viewers on other machines need TLS and a token, which `fieldfix init --remote` sets up.
[server]
listen = "127.0.0.1:8750"
"""


def starter_site(name: str, format: str, settings: Mapping[str, Any]) -> str:
    """`settings` say where the one source is: `serial`, or `mqtt` and `topic`."""
    source = source_table(format, settings, NEEDED_OPTIONS.get(format, {}))
    note = f"# One such table for each port or topic. This one: {find_format(format).title}."
    return TEMPLATE.format(
        version=VERSION,
        name=tomlkit.dumps({"name": name}),
        source=source.replace("\n", f"\n{note}\n", 1),
    )


def source_table(format: str, settings: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """A [[sources]] table. The format's other options follow as comments, with their defaults."""
    text = "[[sources]]\n" + tomlkit.dumps({**settings, "format": format})
    current = msgspec.to_builtins(make_decoder(format, options).options)
    if current:
        text += "[sources.options]\n"
    for key, value in current.items():
        text += f"{'' if key in options else '# '}{key} = {_toml(value)}\n"
    return text


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return "..." if value is None else tomlkit.item(value).as_string()
