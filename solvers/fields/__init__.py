"""Fields from sparse sensors, and where to put the sensors."""

from fieldfix.solvers.fields.constraints import Constraints, Quota
from fieldfix.solvers.fields.estimate import Estimate
from fieldfix.solvers.fields.model import ErrorCurve, FieldModel
from fieldfix.solvers.fields.planning import plan
from fieldfix.solvers.fields.prior import prior_model, space_filling
from fieldfix.solvers.fields.replanning import Proposal, replan
from fieldfix.solvers.fields.stuck import is_stuck

__all__ = [
    "Constraints",
    "ErrorCurve",
    "Estimate",
    "FieldModel",
    "Proposal",
    "Quota",
    "is_stuck",
    "plan",
    "prior_model",
    "replan",
    "space_filling",
]
