import numpy as np
import pytest

from benchmarks.networks import measure
from fieldfix.solvers.localization import expected_error, locate
from tests.localization.cases import HALL, first, misses, star


@pytest.mark.parametrize("spot", [(10, 7), (45, 30)])
def test_the_prediction_matches_the_solver(spot, rng):
    points = np.vstack([HALL, np.tile(spot, (500, 1))])
    sample = measure(rng, points, pairs=star(4, 500), noise=0.1)
    errors = misses(locate(sample.pairs, sample.ranges, anchors=first(points, 4)), points)[4:]
    assert expected_error([spot], HALL, 0.1) == pytest.approx(
        np.sqrt(np.nanmean(errors**2)), rel=0.1
    )


def test_too_few_anchors_in_range():
    errors = expected_error([(10, 7), (10, -8), (99, 99)], HALL, 0.1, radio_range=15)
    assert np.isinf(errors).tolist() == [False, True, True]


def test_a_mirror_image_counts_unless_it_differs_in_height_alone():
    assert np.isinf(expected_error([(5, 5)], [(0, 0), (8, 0.01), (20, 0)], 0.1))
    assert expected_error([(5, 5, 1)], np.column_stack([HALL, [3] * 4]), 0.1) < 0.15
