"""The paper's whole-graph test in 2D: 3-connectivity and redundant rigidity."""

import numpy as np

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.normal import Normal


def localizable(graph: Graph, survey: Survey) -> bool | None:
    """Whether the graph has one realization for almost all positions. None in 3D.

    Anchors count as linked to each other. In the plane, being 3-connected and redundantly rigid
    is the same as being generically globally rigid (Jackson and Jordán, 2005). That in turn is
    tested at random positions, by the rank of a random stress (Gortler, Healy and Thurston, 2010).
    """
    if survey.dim != 2:
        return None
    graph = graph.tied(survey.anchors)
    graph = graph.among((graph.degree > 0) | ~survey.anchors)[0]
    if graph.nodes < 4:
        return bool((graph.degree == graph.nodes - 1).all())
    if graph.degree.min() < 3 or graph.parts().any():
        return False
    return _stress_has_full_rank(_condensed(graph))


def _condensed(graph: Graph) -> Graph:
    """The same answer from a smaller graph, in which the largest trilaterated cluster is cut down
    to those of its nodes that the rest is linked to."""
    cluster = np.zeros(graph.nodes, bool)
    common = np.arange(graph.nodes)
    while len(common) and cluster.sum() < 3:
        node = int(common[graph.degree[common].argmax()])
        cluster[node] = True
        common = np.intersect1d(common, graph.neighbours(node))
    corners = np.flatnonzero(cluster)
    if len(corners) < 3:
        return graph
    cluster = graph.closure(cluster, 3)
    rest = graph.only(~(cluster[graph.a] & cluster[graph.b]))
    border = np.union1d(corners, np.flatnonzero(cluster & (rest.degree > 0)))
    a, b = np.repeat(corners, len(border)), np.tile(border, 3)
    once = (a < b) | ~np.isin(b, corners)
    tied = Graph(graph.nodes, np.append(rest.a, a[once]), np.append(rest.b, b[once]))
    return tied.among(tied.degree > 0)[0]


def _stress_has_full_rank(graph: Graph) -> bool:
    if graph.nodes < 4:
        return True
    rng = np.random.default_rng(0)
    vectors = graph.vectors(rng.standard_normal((graph.nodes, 2)))
    normal = Normal(graph, vectors, -vectors, np.full((2, graph.nodes), 1e-9))
    stress: Floats = rng.standard_normal(len(graph.a))
    for _ in range(3):  # each pass removes what the ridge left of the unbalanced part
        stress -= normal.change(normal.solve(normal.gather(stress)))
    matrix = np.diag(-graph.total(stress))
    matrix[graph.a, graph.b] = matrix[graph.b, graph.a] = stress
    return int((np.abs(np.linalg.eigvalsh(matrix)) < 1e-9).sum()) == 3
