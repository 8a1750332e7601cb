"""Locate sensor nodes, reconstruct the field they measure, and plan their sites.

The public names load on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fieldfix.solvers.fields import plan as plan
    from fieldfix.solvers.localization import locate as locate
    from fieldfix.solvers.tracking import Tracker as Tracker

_HOMES = {
    "locate": "solvers.localization",
    "locate_rssi": "solvers.localization",
    "Tracker": "solvers.tracking",
    "plan": "solvers.fields",
    "replan": "solvers.fields",
    "Constraints": "solvers.fields",
    "load_model": "runtime.models",
    "save_model": "runtime.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fieldfix' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fieldfix.{_HOMES[name]}"), name)
    return globals()[name]
