"""All that a tracker remembers, as plain numbers and arrays that can be checkpointed."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.godec import Decomposition

MODES = 4  # motion models per node: still, gentle, usual and abrupt
KEPT_ANCHORS = 8  # of one sweep, for the audit
SURE = 2.0  # log odds from which a position is given
CERTAIN = 8.0  # and their ceiling, so that a track can still be overturned
FRESH_SWEEPS = 3.0  # a link counts for this many of its node's periods


@dataclass
class Table:
    """Arrays that share their first axis."""

    def take(self, rows: Indices | Flags) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def put(self, rows: Indices, other: Self) -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    def joined(self, other: Self) -> Self:
        pairs = ((name, [column, getattr(other, name)]) for name, column in vars(self).items())
        return type(self)(**{name: np.concatenate(both) for name, both in pairs})


@dataclass
class Nodes(Table):
    """One row a node. A motion state is a position followed by a velocity."""

    anchored: Flags
    suspicion: Floats  # how far the ranges to an anchor miss, if it seems misplaced
    height: Floats  # NaN unless known
    # The filter, as of `stamp`.
    tracked: Flags
    stamp: Floats
    mode_means: Floats  # (n, MODES, 2 dim)
    mode_covariances: Floats  # (n, MODES, 2 dim, 2 dim)
    mode_weights: Floats  # (n, MODES)
    mean: Floats  # the modes merged
    covariance: Floats
    agility: Floats  # spectral density of the usual acceleration
    lives: Floats  # how long the agility has been learned, in lives of a mode
    # What has been learned of the node's measurements.
    noise: Floats  # of a good range
    samples: Floats  # how many ranges the noise rests on
    persistence: Floats  # variance of the range error that averaging does not remove
    floor: Floats  # (n, dim, dim), the position error that comes of it
    period: Floats  # between two readings of one link
    sweeps: Floats  # how many intervals the period rests on
    cadence: Floats  # between two ready-made positions
    reach: Floats  # a typical range
    # When things last happened.
    heard: Floats  # a good measurement
    pinned: Floats  # enough of them to place the node
    observed: Floats  # a ready-made position
    peered: Floats  # a range to another node of unknown position
    contact: Floats  # any measurement
    review_at: Floats  # when the next review is due
    # The last review's verdict.
    support: Indices  # anchors that were heard or, in a network, nodes
    odds: Floats  # (n, 2), log odds of the track against a rival elsewhere, and at another height
    clash: Floats  # running share of its triangles with two anchors that are impossible
    thin: Flags  # the anchors lie nearly in a line or a plane
    # The last full solve of the network.
    trusted: Floats  # how many links fitted; 0 if it did not place the node
    fix_covariance: Floats
    by_strength: Flags  # the track rests on signal strengths
    gains: Floats  # (n, 2), in dB as a transmitter, at unit distance, and as a receiver

    @classmethod
    def blank(cls, count: int, dim: int) -> Self:
        def filled(value: float, *shape: int) -> Floats:
            return np.full((count, *shape), value)

        return cls(
            anchored=np.zeros(count, bool),
            suspicion=filled(0.0),
            height=filled(np.nan),
            tracked=np.zeros(count, bool),
            stamp=filled(0.0),
            mode_means=filled(0.0, MODES, 2 * dim),
            mode_covariances=filled(0.0, MODES, 2 * dim, 2 * dim),
            mode_weights=filled(1 / MODES, MODES),
            mean=filled(0.0, 2 * dim),
            covariance=filled(0.0, 2 * dim, 2 * dim),
            agility=filled(0.0),
            lives=filled(0.0),
            noise=filled(0.0),
            samples=filled(0.0),
            persistence=filled(0.0),
            floor=filled(0.0, dim, dim),
            period=filled(2.0),
            sweeps=filled(0.0),
            cadence=filled(2.0),
            reach=filled(0.0),
            heard=filled(-np.inf),
            pinned=filled(-np.inf),
            observed=filled(-np.inf),
            peered=filled(-np.inf),
            contact=filled(-np.inf),
            review_at=filled(-np.inf),
            support=np.zeros(count, np.intp),
            odds=filled(0.0, 2),
            clash=filled(np.nan),
            thin=np.zeros(count, bool),
            trusted=filled(0.0),
            fix_covariance=filled(0.0, dim, dim),
            by_strength=np.zeros(count, bool),
            gains=filled(np.nan, 2),
        )

    def placed(self) -> Flags:
        """The nodes whose position, or at least its horizontal part, can be given."""
        return self.anchored | (self.tracked & (self.odds[:, 0] >= SURE))

    def whole(self) -> Flags:
        """The nodes whose height can be given too."""
        return self.placed() & (self.anchored | (self.odds[:, 1] >= SURE))

    def observed_lately(self, time: float) -> Flags:
        return time - self.observed <= FRESH_SWEEPS * self.cadence

    def pinned_lately(self, rows: Indices, time: float) -> Flags:
        return time - self.pinned[rows] <= 2 + FRESH_SWEEPS * self.period[rows]

    def doubt(self, rows: Indices | slice) -> Floats:
        """The variance of these nodes' positions along an axis, for their use as anchors."""
        return self.covariance[rows, 0, 0] + self.floor[rows, 0, 0]

    def slack(self, references: Indices) -> Floats:
        """The variance that a range gains from these anchors, the suspect ones most."""
        return self.doubt(references) + (2 * self.suspicion[references]) ** 2


@dataclass
class Links(Table):
    """The latest credible reading of each pair and kind, in the order of `key`."""

    key: Indices
    value: Floats  # as measured
    time: Floats
    delay: Floats  # how late it came
    residual: Floats  # at the last review
    arrived: Floats  # the time of the last reading, credible or not
    miss: Floats  # its residual
    wild: Flags  # it was an outlier

    @classmethod
    def blank(cls, keys: Indices) -> Self:
        zero, never = np.zeros(len(keys)), np.full(len(keys), -np.inf)
        return cls(keys, zero, never, zero.copy(), zero.copy(), never.copy(), zero.copy(), zero > 0)

    @classmethod
    def empty(cls) -> Self:
        return cls.blank(np.zeros(0, np.intp))


@dataclass
class Visits(Table):
    """One sweep of a tag from each place that was visited, less what its position explains."""

    cell: Indices  # the place
    anchors: Indices  # (places, KEPT_ANCHORS), -1 past the last
    terms: Floats  # (places, KEPT_ANCHORS, 3): of the misfit, of a scale and of an offset
    freedom: Floats  # (places, KEPT_ANCHORS), the share of each range that is redundant
    reach: Floats  # the mean range

    @classmethod
    def blank(cls, cells: Indices) -> Self:
        shape = len(cells), KEPT_ANCHORS
        anchors = np.full(shape, -1, np.intp)
        return cls(cells, anchors, np.zeros((*shape, 3)), np.zeros(shape), np.zeros(len(cells)))

    @classmethod
    def empty(cls) -> Self:
        return cls.blank(np.zeros(0, np.intp))


@dataclass
class Solves:
    """What a network's last solve found, and the progress towards the next."""

    time: float = -np.inf  # of the last one
    links: int = 0  # that it used
    noise: float = 0.0  # that it found
    waiting: int = 0  # readings since
    trust: int = 0  # how many more may rely on the last full solve's verdicts
    persistence: float = 0.3  # the share of the noise's variance that does not average out
    sample: Floats = field(default_factory=lambda: np.zeros(0))  # residuals to measure that by
    sample_keys: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    sample_at: float = -np.inf  # when they will all have been measured again

    def is_due(self, time: float, nodes: Nodes, rows: Flags) -> bool:
        if not (self.waiting and rows.any()):
            return False
        # While no link has come twice, the first sweep is still under way.
        under_way = self.links and not nodes.sweeps[rows].any()
        if 2 * self.waiting >= self.links and not under_way:
            return True
        return bool(time - self.time >= nodes.period[rows].mean())

    def close(self, time: float, links: int) -> None:
        self.time, self.links, self.waiting = time, links, 0


@dataclass
class Observation:
    node: int
    time: float
    position: list[float]
    std: float


@dataclass
class TrackerState:
    dim: int
    method: str
    defer_above: int | None
    nodes: Nodes
    links: Links
    # Settings.
    anchors: dict[int, list[float]] = field(default_factory=dict)
    anchor_std: dict[int, float] = field(default_factory=dict)
    heights: dict[int, float] = field(default_factory=dict)
    speed: float | None = None
    side: str | None = None
    time: float = -np.inf
    tidied: float = -np.inf  # when silent links were last dropped
    observations: list[Observation] = field(default_factory=list)  # for the next update
    # Measured range = scale * distance + offset.
    scale: float = 1.0
    offset: float = 0.0
    calibrator: str = ""  # whose evidence that rests on: "tags" or "network"
    # The audit of the tags.
    steadiness: float = 0.2  # correlation of the signs of a link's successive residuals
    compared: int = 0  # how many pairs of them that rests on
    visits: Visits = field(default_factory=Visits.empty)
    cell: float = 0.0  # the size of a place
    audited: float = -np.inf
    # The networks of ranges and of signal strengths.
    ranging: Solves = field(default_factory=Solves)
    listening: Solves = field(default_factory=Solves)
    reasons: dict[int, str] = field(default_factory=dict)
    suspects: dict[int, str] = field(default_factory=dict)
    exponent: float = 0.0  # of the path-loss law
    graph: Indices = field(default_factory=lambda: np.zeros((0, 2), np.intp))  # last solved fully
    graph_anchors: Flags = field(default_factory=lambda: np.zeros(0, bool))
    decomposition: Decomposition | None = None  # for IER-GoDEC
    decomposed: Indices = field(default_factory=lambda: np.zeros(0, np.intp))  # its nodes
    idle_until: float = -np.inf  # the network of ranges is not solved before this
    deferred: bool = False  # a full solve waits to be handed over
    awaited_until: float = -np.inf  # no other is, before this
    seeds: Floats | None = None  # its result

    def calibrate(self, source: str, scale: float, offset: float) -> None:
        """Whoever first finds a scale or offset keeps the say, until it finds none."""
        if self.calibrator in ("", source):
            self.scale, self.offset = scale, offset
            self.calibrator = "" if (scale, offset) == (1, 0) else source
