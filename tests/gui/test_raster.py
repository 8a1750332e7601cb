import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.gui.map.raster import rasterize
from fieldfix.gui.map.shading import round_range


def lattice(xs, ys):
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2).astype(float)


def check(points, wet):
    """Each wet point finds itself, and each dry one nothing."""
    raster = rasterize(points[wet])
    assert [raster.site_at(point) for point in points[wet]] == list(range(wet.sum()))
    assert {raster.site_at(point) for point in points[~wet]} <= {None}


@given(st.floats(0, 360), st.floats(0.5, 2), st.integers(0, 999))
def test_a_rotated_grid_with_land(degrees, stretch, seed):
    points = lattice(np.arange(18), stretch * np.arange(11))
    island = np.random.default_rng(seed).uniform(0, 11, 2)
    wet = np.hypot(*(points - island).T) > 2.5
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    check(points @ [[cos, sin], [-sin, cos]] + 500, wet)


def test_columns_that_are_all_land_stay_empty():
    points = lattice(np.arange(0, 360, 2), np.arange(-20, 20, 2))
    check(points, (points[:, 0] < 30) | (points[:, 0] > 300) & (points[:, 0] != 320))


def test_uneven_rows_and_rounded_coordinates():
    points = lattice(np.arange(40) / 3, np.cumsum(1.07 ** np.arange(25))).astype(np.float32)
    check(points.astype(float), np.arange(len(points)) % 7 > 0)


def test_a_curved_grid():
    angle, radius = lattice(np.linspace(0, 1, 40), np.arange(30, 50)).T
    points = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    check(points, np.hypot(*(points - (35, 19)).T) > 4)


@pytest.mark.parametrize("count", [1, 5, 12, 40, 500])
def test_scattered_stations_are_no_grid(count):
    assert rasterize(np.random.default_rng(count).uniform(0, 9, (count, 2)).round(2)) is None


def test_a_line_of_stations_is_no_grid():
    assert rasterize(lattice(np.arange(20), [3])) is None


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_a_colour_range_holds_its_values(low, span):
    first, last = round_range(low, low + span)
    assert first < last
    assert first <= low + 1e-6
    assert last >= low + span - 1e-6
