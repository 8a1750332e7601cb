"""Positions from ranges and signal strengths. SciPy loads only when a solve needs it."""

from fieldfix.solvers.localization.coverage import expected_error
from fieldfix.solvers.localization.fix import Fix, PathLoss
from fieldfix.solvers.localization.offsets import Offsets, fit_offsets
from fieldfix.solvers.localization.rssi import locate_rssi
from fieldfix.solvers.localization.solve import locate

__all__ = ["Fix", "Offsets", "PathLoss", "expected_error", "fit_offsets", "locate", "locate_rssi"]
