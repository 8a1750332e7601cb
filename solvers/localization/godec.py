"""ER-GoDEC and IER-GoDEC (Rossi, Patanè, Fragneto and Fusiello, ICFNDS 2017)."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.start import is_multi_hop, shortest_paths

MOST_NODES = 2000
TOO_LARGE = f'ER-GoDEC takes at most {MOST_NODES} nodes; use method="auto"'
TOLERANCE = 0.003  # on the change of L in one pass, relative to the residual
MOST_ITERATIONS = 1500


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Squared ranges as L + S1 + S2 + noise. Every matrix is (n, n)."""

    low_rank: Floats  # L, the completed matrix of squared distances
    outliers: Floats  # S1, on the measured pairs
    fill: Floats  # S2, which is -L on the others
    threshold: float  # λ, in squared length
    history: tuple[float, ...] = ()  # the relative residual after each pass

    @property
    def iterations(self) -> int:
        return len(self.history)

    def among(self, members: Flags) -> "Decomposition | None":
        """The part on these nodes; None if it knows the distances of too few of them."""
        if self.low_rank.shape != (len(members),) * 2:
            raise ValueError(f"warm is for {len(self.low_rank)} nodes, not {len(members)}")
        block = np.ix_(members, members)
        if self.low_rank[block].any(axis=0).mean() < 0.5:
            return None
        return Decomposition(
            self.low_rank[block], self.outliers[block], self.fill[block], self.threshold
        )

    @staticmethod
    def joined(parts: "list[tuple[Flags, Decomposition]]") -> "Decomposition":
        """One for a whole network, from those of its parts and the flags of their nodes."""
        nodes = len(parts[0][0])
        if nodes > MOST_NODES:
            raise ValueError(TOO_LARGE)
        terms = np.zeros((3, nodes, nodes))
        for members, part in parts:
            rows = np.flatnonzero(members)
            terms[:, rows[:, None], rows] = part.low_rank, part.outliers, part.fill
        slowest = max((part for _, part in parts), key=lambda part: part.iterations)
        return Decomposition(terms[0], terms[1], terms[2], slowest.threshold, slowest.history)


def er_godec(
    graph: Graph,
    ranges: Floats,
    dim: int,
    warm: Decomposition | None = None,
    *,
    threshold: float | None = None,
    projections: tuple[int, ...] = (1,),
) -> Decomposition:
    """Algorithm 2 of the paper or, given the last epoch's result as `warm`, Algorithm 3.

    The graph must be connected and hold no pair twice; its links may differ from the last
    epoch's. λ follows the residuals unless a `threshold` is given. Pass i projects on the two
    cones `projections[i % len(projections)]` times. A pass costs O(n³).
    """
    if graph.nodes > MOST_NODES:
        raise ValueError(TOO_LARGE)
    data, measured = squared_ranges(graph, ranges)
    warm = warm or _cold_start(graph, ranges)
    outliers = np.where(measured, warm.outliers, 0)
    fill = np.where(measured, 0, -warm.low_rank)
    low_rank, cut = warm.low_rank, threshold or warm.threshold
    probe = np.random.default_rng(0).standard_normal((graph.nodes, min(dim + 2, graph.nodes)))
    size, history = np.vdot(data, data) or 1, []
    for index in range(MOST_ITERATIONS):
        earlier = low_rank
        low_rank, probe = bilateral_projection(data - outliers - fill, probe)
        for _ in range(projections[index % len(projections)]):
            low_rank = project_on_cones(low_rank)
        misfit = np.where(measured, data - low_rank, 0)
        if threshold is None:
            # λ drifts to the median misfit. A quick fall would strand nodes that are still far off.
            typical = float(np.median(np.abs(misfit[graph.a, graph.b])))
            cut = min(max(typical, 0.97 * cut), 1.03 * cut)
        noise = np.clip(misfit, -cut, cut)
        outliers = misfit - noise  # soft thresholding
        fill = np.where(measured, 0, -low_rank)
        history.append(float(np.vdot(noise, noise) / size))
        # The residual itself is no guide: it also levels off while every entry is still clipped.
        if np.square(low_rank - earlier).sum() / size <= TOLERANCE**2 * history[-1] + 1e-16:
            break
    return Decomposition(low_rank, outliers, fill, cut, tuple(history))


def squared_ranges(graph: Graph, ranges: Floats) -> tuple[Floats, Flags]:
    """The data matrix and its sampling set, in which the zero diagonal counts as measured."""
    data, measured = np.zeros((graph.nodes, graph.nodes)), np.eye(graph.nodes, dtype=bool)
    data[graph.a, graph.b] = data[graph.b, graph.a] = ranges**2
    measured[graph.a, graph.b] = measured[graph.b, graph.a] = True
    return data, measured


def bilateral_projection(matrix: Floats, probe: Floats) -> tuple[Floats, Floats]:
    """Approximate a symmetric matrix at the rank of `probe` (n, rank), and give the next probe."""
    basis = np.linalg.qr(matrix @ (matrix @ probe))[0]
    return basis @ (basis.T @ matrix @ basis) @ basis.T, basis


def project_on_cones(matrix: Floats) -> Floats:
    """Project on K2 (equation 14), then on K1 (equation 13)."""
    values, vectors = np.linalg.eigh(_centre(matrix))
    projected: Floats = matrix - (vectors * np.maximum(values, 0)) @ vectors.T
    np.fill_diagonal(projected, 0)
    return projected


def classical_scaling(squares: Floats, dim: int) -> Floats:
    """Algorithm 1, MDS: (n, dim) coordinates from squared distances."""
    values, vectors = np.linalg.eigh(-0.5 * _centre(squares))
    shape = (vectors * np.sqrt(np.maximum(values, 0)))[:, : -dim - 1 : -1]
    return np.pad(shape, [(0, 0), (0, dim - shape.shape[1])])


def _centre(matrix: Floats) -> Floats:
    means = matrix.mean(axis=0)
    centred: Floats = matrix - means - means[:, None] + means.mean()
    return centred


def _cold_start(graph: Graph, ranges: Floats) -> Decomposition:
    """The paper starts from zeros, which collapses a network whose long pairs are missing."""
    zeros, typical = np.zeros((graph.nodes, graph.nodes)), float(np.median(ranges))
    guess = zeros
    if is_multi_hop(graph, ranges):
        guess = shortest_paths(graph, np.maximum(ranges, typical), np.arange(graph.nodes)) ** 2
    return Decomposition(guess, zeros, -guess, typical**2 / 4)
