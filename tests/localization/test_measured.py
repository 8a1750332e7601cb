import csv

import numpy as np
import pytest

from fieldfix.solvers.localization import locate, locate_rssi
from tests.localization.cases import misses


def rows(path):
    with path.open() as file:
        return list(csv.reader(file))[1:]


@pytest.mark.parametrize(
    ("case", "file", "solver", "limit", "undecided"),
    [
        ("trento_plant", "ranges.csv", locate, 0.27, ["n29"]),
        ("patwari44_rss", "rssi.csv", locate_rssi, 2.3, []),
    ],
)
def test_error_against_the_survey(shared, case, file, solver, limit, undecided):
    folder = shared / "data" / "ranges" / case
    survey, readings = rows(folder / "truth.csv"), rows(folder / file)
    names, points = [row[1] for row in survey], np.array([row[2:] for row in survey], float)
    anchors = [names.index(row[0]) for row in rows(folder / "anchors.csv")]
    pairs = [(names.index(a), names.index(b)) for _, a, b, _ in readings]
    values = [float(row[3]) for row in readings]
    fix = solver(pairs, values, points.shape[1], {i: points[i] for i in anchors})
    errors = np.delete(misses(fix, points), anchors + [names.index(name) for name in undecided])
    assert np.sqrt(np.mean(errors**2)) < limit
