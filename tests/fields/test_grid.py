import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.solvers.fields.grid import (
    Lattice,
    Scatter,
    area_shares,
    distances,
    grid_of,
    in_metres,
)
from tests.fields.sea import COORDS


def lattice(xs, ys):
    return np.array([(x, y) for y in ys for x in xs], float)


def grid(coords, geographic=False):
    return grid_of(coords, np.ones(len(coords), bool), geographic)


def covered(grid, *points):
    return grid.stencil(np.array(points, float)).covered.tolist()


@given(st.floats(0, 230), st.floats(0, 150))
def test_a_plane_is_interpolated_exactly(x, y):
    stencil = grid(COORDS[::-1]).stencil(np.array([[x, y]]))
    assert stencil.blend(COORDS[::-1])[0] == pytest.approx([x, y], abs=1e-9)


def test_land_and_the_outside_are_not_covered():
    water = np.linalg.norm(COORDS - [100, 80], axis=1) > 25
    for sea in (grid(COORDS[water]), grid_of(COORDS, water, False)):
        assert isinstance(sea, Lattice)
        assert covered(sea, (100, 80), (-9, 50), (np.nan, 0), (1e9, 1e9)) == [False] * 4
        assert covered(sea, (100, 106), (-4, 50), (234, 154)) == [True] * 3


def test_the_ground_between_two_lakes_is_not_covered():
    lakes = grid(lattice([0, 1, 2, 3, 20, 21, 22], range(5)))
    assert covered(lakes, (3.4, 2), (10, 2), (19.6, 2)) == [True, False, True]


@pytest.mark.parametrize("west", [0, -180])
def test_a_global_grid_has_no_seam(west):
    coords = lattice(np.arange(west, west + 360, 10), [-10, 0, 10])
    wave = np.cos(np.radians(coords[:, 0]))
    lons = np.array([-185, -175, -5, 175, 185, 355, 715])
    stencil = grid(coords, True).stencil(np.column_stack([lons, 0 * lons]))
    assert stencil.blend(wave) == pytest.approx(np.cos(np.radians(lons)), abs=0.005)


def test_a_region_may_cross_the_date_line():
    pacific = grid(lattice([170, 175, -180, -175, -170], range(4)), True)
    assert covered(pacific, (178, 1), (187, 1), (0, 1), (-160, 1)) == [True, True, False, False]


def test_areas_follow_the_cells():
    coords = lattice([0, 1, 2, 3.5, 5], [0, 30, 60])
    shares = area_shares(grid(coords, True), np.ones(15, bool)).reshape(3, 5)
    assert shares[2] / shares[0] == pytest.approx(0.5)
    assert shares[0] / shares[0, 0] == pytest.approx([1, 1, 1.25, 1.5, 1.5])


def test_stations_are_exact_at_themselves_and_reach_only_so_far():
    coords = np.random.default_rng(0).uniform(0, 100, (40, 2))
    stations = grid(coords)
    assert isinstance(stations, Scatter)
    assert stations.stencil(coords).blend(coords) == pytest.approx(coords)
    assert covered(stations, (50, 50), (300, 50)) == [True, False]


def test_geographic_distances_are_metres():
    points = in_metres(np.array([[179.995, 0], [-179.995, 0]]), True)
    assert distances(points, points)[0, 1] == pytest.approx(1113.2, abs=0.1)
