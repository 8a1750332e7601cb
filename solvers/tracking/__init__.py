"""Positions of moving nodes, from measurements as they arrive."""

from fieldfix.solvers.tracking.state import TrackerState
from fieldfix.solvers.tracking.track import Track
from fieldfix.solvers.tracking.tracker import Tracker

__all__ = ["Track", "Tracker", "TrackerState"]
