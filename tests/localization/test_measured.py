import csv

import numpy as np
import pytest

from fieldfix.solvers.localization import locate, locate_rssi
from tests.localization.cases import misses, squared_errors


def rows(path):
    with path.open() as file:
        return list(csv.reader(file))[1:]


def load(folder, file):
    survey, readings = rows(folder / "truth.csv"), rows(folder / file)
    names, points = [row[1] for row in survey], np.array([row[2:] for row in survey], float)
    anchors = [names.index(row[0]) for row in rows(folder / "anchors.csv")]
    pairs = np.array([(names.index(a), names.index(b)) for _, a, b, _ in readings])
    return names, points, anchors, pairs, np.array([row[3] for row in readings], float)


@pytest.mark.parametrize(
    ("case", "file", "solver", "limit", "undecided"),
    [
        ("trento_plant", "ranges.csv", locate, 0.27, ["n29"]),
        ("patwari44_rss", "rssi.csv", locate_rssi, 2.3, []),
    ],
)
def test_error_against_the_survey(shared, case, file, solver, limit, undecided):
    names, points, anchors, pairs, values = load(shared / "data" / "ranges" / case, file)
    fix = solver(pairs, values, points.shape[1], {i: points[i] for i in anchors})
    errors = np.delete(misses(fix, points), anchors + [names.index(name) for name in undecided])
    assert np.sqrt(np.mean(errors**2)) < limit


def test_free_heights_do_not_take_over_a_thinned_flat_site(shared):
    _, points, anchors, pairs, values = load(shared / "data/ranges/trento_plant", "ranges.csv")
    gone = [5, 7, 20]
    kept = ~np.isin(pairs, gone).any(axis=1)
    fix = locate(pairs[kept], values[kept], 3, {i: points[i] for i in anchors})
    assert np.sqrt(np.mean(np.delete(misses(fix, points), anchors + gone) ** 2)) < 0.3


def test_ellipses_cover_the_survey_of_measured_strengths(shared):
    _, points, anchors, pairs, values = load(shared / "data/ranges/patwari44_rss", "rssi.csv")
    fix = locate_rssi(pairs, values, 2, {i: points[i] for i in anchors})
    assert np.mean(squared_errors(fix, points) < 5.99) >= 0.85
