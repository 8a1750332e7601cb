"""Writing the site file and the model that match the simulated harbour."""

import errno
import socket
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tomlkit

from fieldfix.drivers.files.output import atomic
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.models import save_model
from fieldfix.runtime.simulator.bay import Bay, Water
from fieldfix.runtime.simulator.harbour import BUOYS, QUANTITY, THERMOMETER_NOISE, UNIT, Harbour
from fieldfix.runtime.simulator.transport import harbour_name
from fieldfix.solvers.fields import FieldModel, plan

SITE_FILE, MODEL_FILE = "site.toml", f"{QUANTITY}.npz"
CELLS = 4_000
ORIGIN = (-5.035, 50.165)
ZONES = {
    "fairway": [(70, -12), (180, -18), (180, 12), (70, 8)],
    "mussel farm": [(-110, -70), (-40, -75), (-35, -25), (-105, -20)],
}
KEEP_OUT = {"fairway"}

HISTORY_STEPS, HISTORY_STEP = 500, 20.0  # seconds
HISTORY_SEED = 1_000_003  # other weather than any run's
MOST_SITES = 100  # more add nothing to so smooth a field, and take longer to plan


def write_demo_site(
    folder: Path,
    listen: str | None = None,
    *,
    buoys: int = BUOYS,
    cells: int = CELLS,
    source: Mapping[str, str] | None = None,
) -> Path:
    """Write the site file and its model, replacing nothing, and give the site file's path.

    By default the gateway listens on a free loopback port and runs the simulator itself.
    """
    harbour = Harbour(buoys=buoys)
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder / SITE_FILE, folder / MODEL_FILE:
        if path.exists():
            raise FileExistsError(errno.EEXIST, "Already there; choose another folder", str(path))
    model = _learn(harbour.bay, cells, min(buoys, MOST_SITES))
    save_model(model, folder / MODEL_FILE, Frame(origin=ORIGIN))

    coast = harbour.bay.coast(np.linspace(0, 2 * np.pi, 48, endpoint=False)).round(1)
    outline = tomlkit.array().multiline(True)
    outline.extend(coast.tolist())
    zones = {
        name: {
            "polygon": (harbour.bay.size * np.array(corners)).round(1).tolist(),
            "keep_out": name in KEEP_OUT,
        }
        for name, corners in ZONES.items()
    }
    tables = {
        "site": {"name": "harbour", "origin": ORIGIN, "outline": outline},
        "anchors": harbour.anchors,
        "sources": [source or {"simulate": harbour_name(buoys)}],
        "fields": {QUANTITY: {"model": MODEL_FILE}},
        "zones": zones,
        "server": {"listen": listen or f"127.0.0.1:{_free_port()}"},
        "nodes": {name: {} for name in harbour.buoys},
    }
    with atomic(folder / SITE_FILE) as draft:
        draft.write_text(f"# A simulated harbour.\n\n{tomlkit.dumps(tables)}", encoding="utf-8")
    return folder / SITE_FILE


def _learn(bay: Bay, cells: int, sensors: int) -> FieldModel:
    coords = bay.wet_cells(cells)
    rng = np.random.default_rng(HISTORY_SEED)
    water = Water(bay, rng)
    history = np.empty((HISTORY_STEPS, len(coords)), np.float32)
    for row in history:
        water.advance(HISTORY_STEP)
        row[:] = rng.normal(water.temperature(coords), THERMOMETER_NOISE)
    return plan(history, sensors, coords=coords, quantity=QUANTITY, unit=UNIT)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port
