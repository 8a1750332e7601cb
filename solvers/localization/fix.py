"""The result of a solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.godec import Decomposition


@dataclass(frozen=True)
class PathLoss:
    """rssi = power - 10 exponent log10(distance) + the two nodes' gains, in dB."""

    power: float  # at a distance of 1
    exponent: float
    transmit_gains: Floats  # (n,), for the first node of a pair
    receive_gains: Floats  # (n,), for the second


@dataclass(frozen=True, kw_only=True)
class Fix:
    """Positions of `n` nodes from `k` measurements, in the unit of the ranges.

    Texts are plain and name no node, since the solvers know only indices.
    """

    positions: Floats  # (n, dim); NaN where a node cannot be placed, or only its height cannot
    outliers: Flags  # (k,), in the order given
    residuals: Floats  # (k,), measured less fitted; NaN where an end has no position
    noise: float  # standard deviation of a good measurement
    iterations: int
    reasons: Mapping[int, str]  # why each node with a NaN in its position has one
    suspect_anchors: Mapping[int, str] = field(default_factory=dict)  # and the evidence
    scale: float = 1.0  # measured range = scale * distance + offset
    offset: float = 0.0
    heights: Floats | None = None  # (n,) in 3D, the z that fits best, even where it is ambiguous
    path_loss: PathLoss | None = None  # from signal strengths; residuals and noise are then in dB
    decomposition: Decomposition | None = None  # ER-GoDEC's, for the next epoch to start from
    compute_covariance: Callable[[], Floats] = field(repr=False)
    compute_localizable: Callable[[], bool | None] = field(default=lambda: None, repr=False)

    @cached_property
    def covariance(self) -> Floats:
        """(n, dim, dim), computed on first use."""
        return self.compute_covariance()

    @cached_property
    def localizable(self) -> bool | None:
        """Whether the whole graph is 3-connected and redundantly rigid. None in 3D."""
        return self.compute_localizable()
