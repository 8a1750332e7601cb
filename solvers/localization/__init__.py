"""Positions from ranges and signal strengths. SciPy loads only when a solve needs it."""

from fieldfix.solvers.localization.fix import Fix, PathLoss
from fieldfix.solvers.localization.solve import locate

__all__ = ["Fix", "PathLoss", "locate"]
