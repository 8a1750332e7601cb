"""A rough shape for a connected network, from its ranges alone."""

from functools import lru_cache

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.localization.graph import Graph

LANDMARKS = 24


def is_multi_hop(graph: Graph, ranges: Floats) -> bool:
    """Whether the missing pairs are the distant ones, rather than a random choice.

    If they are, a node's neighbours are linked to each other more often than other pairs are.
    """
    density = graph.degree.mean() / (graph.nodes - 1)
    if density < 0.02 or graph.degree.mean() < 8:
        return bool(density < 1)
    closed = possible = 0
    for node in _shuffled(graph, ranges)[:4]:
        near = graph.around(node)
        closed += np.count_nonzero(near[graph.a] & near[graph.b]) - graph.degree[node]
        possible += graph.degree[node] * (graph.degree[node] - 1) // 2
    return bool(closed > possible * (density + 0.12 * (1 - density)))


def mean_filled_shape(graph: Graph, ranges: Floats, dim: int) -> Floats:
    """Classical scaling with the mean square in every gap, by subspace iteration on the links."""
    squares = np.minimum(ranges, 3 * ranges.mean()) ** 2
    matrix = np.zeros((graph.nodes, graph.nodes), np.float32)
    matrix[graph.a, graph.b] = matrix[graph.b, graph.a] = 1 - squares / squares.mean()
    basis = scatter(graph, ranges, dim + 4).astype(np.float32)
    for _ in range(2):
        for _ in range(3):
            basis = matrix @ basis
            basis -= basis.mean(axis=0)
        basis = np.linalg.qr(basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    shape = basis @ vectors[:, ::-1][:, :dim] * np.sqrt(np.abs(values[::-1][:dim]))
    return _to_scale(graph, ranges, shape.astype(float), dim)


def path_filled_shape(graph: Graph, ranges: Floats, dim: int, floor: float = 1.0) -> Floats:
    """Landmark scaling of shortest paths.

    One range that is far too short would be a short cut that folds the map, so no link counts
    as shorter than `floor` times the median.
    """
    lengths = np.maximum(ranges, floor * np.median(ranges))
    marks = _shuffled(graph, ranges)[: LANDMARKS + graph.nodes // 250]
    squares = shortest_paths(graph, lengths, marks) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(squares @ squares.T)
    spreads = np.abs(values[::-1][:dim]) + 1e-12 * values[-1]
    shape = squares.T @ vectors[:, ::-1][:, :dim] / spreads**0.25
    return _to_scale(graph, ranges, shape, dim)


def shortest_paths(graph: Graph, lengths: Floats, sources: Indices) -> Floats:
    """(len(sources), n) in a connected graph. A small one spares a gateway SciPy's 25 MiB."""
    arcs = graph.arcs
    if graph.nodes <= 250:
        paths = np.where(np.arange(graph.nodes) == sources[:, None], 0, np.float32(np.inf))
        hops = lengths.astype(np.float32)[arcs.link]
        while True:  # Bellman and Ford
            longer = np.minimum.reduceat(paths.take(arcs.target, axis=1) + hops, arcs.first, axis=1)
            if not (longer < paths).any():
                return paths.astype(float)
            paths = np.minimum(paths, longer)

    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    layout = arcs.target.astype(np.int32), np.append(arcs.first, len(arcs.link)).astype(np.int32)
    matrix = csr_array((lengths[arcs.link], *layout), shape=(graph.nodes,) * 2)
    return np.asarray(dijkstra(matrix, indices=sources), float)


def _to_scale(graph: Graph, ranges: Floats, shape: Floats, dim: int) -> Floats:
    """Stretch to the ranges. A slight jitter parts nodes that coincide or lie in one line."""
    shape = np.pad(shape, [(0, 0), (0, dim - shape.shape[1])]) if shape.shape[1] < dim else shape
    typical = np.minimum(ranges, 3 * ranges.mean()).mean()
    shape = shape * (typical / (graph.lengths(shape).mean() or 1))
    jitter = scatter(graph, ranges, dim)
    # An eigenvector's sign depends on the numbering of the nodes; the jitter's does not.
    return np.asarray(
        shape * np.copysign(1, (shape * jitter).sum(axis=0)) + 0.01 * typical * jitter
    )


def scatter(graph: Graph, ranges: Floats, columns: int, seed: int = 0) -> Floats:
    """(n, columns) of standard normal numbers, dealt regardless of how the nodes are numbered."""
    rank = graph.total(ranges).argsort().argsort()
    return _normal_numbers(graph.nodes, columns, seed)[rank]


@lru_cache(maxsize=8)
def _normal_numbers(rows: int, columns: int, seed: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((rows, columns))


def _shuffled(graph: Graph, ranges: Floats) -> Indices:
    return scatter(graph, ranges, 1)[:, 0].argsort()


def relax(graph: Graph, ranges: Floats, shape: Floats, steps: int, lifted: bool = False) -> Floats:
    """ER-GoDEC on the factor: fit coordinates, whose squared distances are the low-rank term.

    Each step shrinks the residuals past a threshold, which is the sparse term, and moves every
    node by stress majorization with momentum. The threshold falls with the residuals.
    A `lifted` shape has one axis too many, through which folds can open; it is squeezed flat.
    """
    arcs, unit = graph.arcs, float(ranges.mean())
    wanted = (ranges / unit).astype(np.float32)[arcs.link]
    axes = np.ascontiguousarray((shape - shape.mean(axis=0)).T / unit, np.float32)
    velocity = np.zeros_like(axes)
    threshold = 0.3**2
    for step, kept in enumerate(np.linspace(0.7, 0.45, steps).tolist()):
        vectors = axes.repeat(graph.degree, axis=1)
        vectors -= axes.take(arcs.target, axis=1, mode="wrap")
        lengths = np.sqrt(np.einsum("ik,ik->k", vectors, vectors) + 1e-12)
        residuals = wanted - lengths
        weights = threshold / (threshold + residuals * residuals)
        totals = np.add.reduceat(weights, arcs.first)
        pulls = vectors * (weights * residuals / lengths)
        velocity *= 0.6
        velocity += np.add.reduceat(pulls, arcs.first, axis=1) * (1.5 / totals)
        if step % 2 and step < steps // 2 and not lifted:
            # Node by node, a stretch of the whole map would take very many steps to undo.
            stiffness = (vectors * weights) @ vectors.T
            stiffness += 1e-3 * stiffness.trace() * np.eye(len(axes), dtype=np.float32)
            axes += np.linalg.solve(stiffness, vectors @ pulls.T).T @ axes
        axes += velocity
        if lifted:
            axes[-1] *= 1 - (0.7 - kept)
        threshold = max(threshold * (kept * len(weights) / float(totals.sum())) ** 3, 1e-8)
    return np.asarray(axes[: len(axes) - lifted].T * unit, float)
