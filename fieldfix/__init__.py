"""Locate sensor nodes, reconstruct the field they measure, and plan their sites.

The public names load on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fieldfix.runtime.models import load_model as load_model
    from fieldfix.runtime.models import save_model as save_model
    from fieldfix.solvers.fields import Constraints as Constraints
    from fieldfix.solvers.fields import Quota as Quota
    from fieldfix.solvers.fields import plan as plan
    from fieldfix.solvers.fields import replan as replan
    from fieldfix.solvers.localization import locate as locate
    from fieldfix.solvers.localization import locate_rssi as locate_rssi
    from fieldfix.solvers.tracking import Tracker as Tracker

_HOMES = {
    "locate": "solvers.localization",
    "locate_rssi": "solvers.localization",
    "Tracker": "solvers.tracking",
    "plan": "solvers.fields",
    "replan": "solvers.fields",
    "Constraints": "solvers.fields",
    "Quota": "solvers.fields",
    "load_model": "runtime.models",
    "save_model": "runtime.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fieldfix' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fieldfix.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
