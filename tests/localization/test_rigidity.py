from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.networks import box, length_derivatives, measure
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.placeability import placeable
from fieldfix.solvers.localization.rigidity import localizable
from tests.localization.cases import HALL, all_pairs, first, star


def by_definition(nodes, pairs, rng):
    """Connected without any two nodes, and rigid without any one link."""
    graph = Graph(nodes, *pairs.T)
    for cut in combinations(range(nodes), 2):
        if graph.among(~np.isin(np.arange(nodes), cut))[0].parts().any():
            return False
    rows = length_derivatives(box(rng, nodes), pairs).toarray()
    ranks = [np.linalg.matrix_rank(np.delete(rows, row, axis=0)) for row in range(len(rows))]
    return min(ranks) == 2 * nodes - 3


@given(st.integers(0, 2**32 - 1), st.integers(4, 11), st.integers(-3, 5))
def test_both_tests_agree_with_the_definition(seed, nodes, spare):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(all_pairs(range(nodes)))[: 2 * nodes + spare]
    graph, survey = Graph(nodes, *pairs.T), Survey.of(nodes, 2)
    unique = by_definition(nodes, pairs, rng)
    assert localizable(graph, survey) == unique
    assert unique or not placeable(graph, box(rng, nodes), survey, 0.01).placed.all()


@pytest.mark.parametrize(("heard", "expected"), [(2, False), (3, True)])
def test_anchors_count_as_linked(heard, expected):
    graph = Graph(heard + 5, *star(heard, 5).T)
    assert localizable(graph, Survey.of(graph.nodes, 2, first(HALL, heard))) == expected


def test_a_large_network_and_its_one_dangling_node(rng):
    pairs = measure(rng, box(rng, 5000, 700), radio_range=35).pairs
    assert localizable(Graph(5000, *pairs.T), Survey.of(5000, 2))
    pairs = np.vstack([pairs, [(0, 5000), (1, 5000)]])
    assert not localizable(Graph(5001, *pairs.T), Survey.of(5001, 2))
