import numpy as np
import pytest

from benchmarks.networks import box, lengths, measure, rmse
from fieldfix.solvers.localization import locate
from fieldfix.solvers.localization.godec import (
    bilateral_projection,
    classical_scaling,
    project_on_cones,
)


@pytest.fixture
def squares(rng):
    points = box(rng, 20)
    return np.square(points[:, None] - points).sum(axis=2)


def test_each_step_leaves_a_distance_matrix_alone(squares, rng):
    projected, _ = bilateral_projection(squares, rng.standard_normal((20, 4)))
    np.testing.assert_allclose(projected, squares, atol=1e-6)
    np.testing.assert_allclose(project_on_cones(squares), squares, atol=1e-6)
    points = classical_scaling(squares, 2)
    np.testing.assert_allclose(np.square(points[:, None] - points).sum(axis=2), squares, atol=1e-6)


def test_the_cones_bring_any_matrix_nearer(squares, rng):
    noise = rng.normal(0, 100, squares.shape)
    projected = project_on_cones(squares + noise + noise.T)
    assert not projected.diagonal().any()
    assert np.linalg.norm(projected - squares) < 0.9 * np.linalg.norm(noise + noise.T)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_the_papers_error_on_its_benchmark(unit, rng):
    sample = measure(rng, box(rng), missing=0.5, outliers=0.2)
    fix = locate(sample.pairs, unit * sample.ranges, method="er-godec")
    assert rmse(fix.positions / unit, sample.points) < 0.5
    assert 25 < fix.decomposition.threshold / unit**2 < 150  # the paper's best range


def test_a_limited_radio_range_does_not_collapse_the_map(rng):
    sample = measure(rng, box(rng, 60, 70), radio_range=35)
    assert rmse(locate(sample.pairs, sample.ranges, method="er-godec").positions, sample.points) < 1


def test_a_warm_start_saves_passes_even_if_the_links_change(rng):
    sample = measure(rng, box(rng, 60), missing=0.3, outliers=0.1)
    earlier = locate(sample.pairs, sample.ranges, method="er-godec")
    moved = sample.points + rng.normal(0, 0.7, (60, 2))
    ranges = np.abs(
        sample.ranges + lengths(moved, sample.pairs) - lengths(sample.points, sample.pairs)
    )
    cold, warm = (
        locate(sample.pairs[50:], ranges[50:], method="er-godec", warm=it)
        for it in (None, earlier.decomposition)
    )
    assert warm.iterations < 0.8 * cold.iterations
    assert rmse(warm.positions, moved) < 1.1 * rmse(cold.positions, moved)


def test_a_network_too_large_for_cubic_passes_is_refused():
    chain = np.arange(3000)
    with pytest.raises(ValueError, match="at most"):
        locate(np.column_stack([chain, chain + 1]), np.ones(3000), method="er-godec")
