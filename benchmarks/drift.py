"""What positions and replanning are worth to a field, against the simulated harbour's truth.

Twelve buoys start at their planned sites. The figures are RMS errors in degC, and are seeded.
"""

from itertools import islice

import numpy as np

from benchmarks.measure import table
from fieldfix import locate, plan, replan
from fieldfix.runtime.simulator.bay import Bay, Water

BAY = Bay()
CELLS = BAY.wet_cells(1500)
SHORE = 1.02 * BAY.coast(np.linspace(0, 2 * np.pi, 7, endpoint=False))
BUOYS, FAILED = 12, 4
THERMOMETER_NOISE, RANGE_NOISE, RADIO_RANGE, WILD_RANGES = 0.03, 0.5, 170, 0.05


def moments(seed):
    """The water, every half minute."""
    water = Water(BAY, np.random.default_rng(seed))
    while True:
        for _ in range(6):
            water.advance(5)
        yield water


def located(buoys, rng):
    """Positions and their covariances, from noisy ranges among the buoys and to the shore."""
    nodes = np.vstack([buoys, SHORE])
    pairs = np.transpose(np.triu_indices(len(buoys), 1, len(nodes)))
    ranges = np.linalg.norm(nodes[pairs[:, 0]] - nodes[pairs[:, 1]], axis=1)
    pairs, ranges = pairs[ranges < RADIO_RANGE], ranges[ranges < RADIO_RANGE]
    echoes = (rng.random(len(ranges)) < WILD_RANGES) * rng.uniform(3, 60, len(ranges))
    measured = np.abs(rng.normal(ranges + echoes, RANGE_NOISE))
    fix = locate(pairs, measured, anchors=dict(enumerate(SHORE, len(buoys))))
    return fix.positions[: len(buoys)], fix.covariance[: len(buoys)]


def read(water, buoys, rng):
    return rng.normal(water.temperature(buoys), THERMOMETER_NOISE)


def field_at(model, readings, at, covariance=None):
    """The field from the buoys that have a position on the model's grid."""
    on = model.covers(at)
    ellipses = None if covariance is None else covariance[on]
    return model.reconstruct(readings[on], at[on], position_covariance=ellipses).values


def rms(misses, axis=None):
    return np.sqrt(np.mean(np.square(misses), axis=axis)).tolist()


def drifting(model, rng):
    for seconds in (0, 20, 60, 180):
        misses, distances = [], []
        for water in islice(moments(1), 100):
            buoys = CELLS[model.sites]
            for time in range(-seconds, 0, 2):
                buoys = BAY.carry(buoys, water.time + time, 2)
            readings = read(water, buoys, rng)
            fields = [
                model.reconstruct(readings).values,
                field_at(model, readings, *located(buoys, rng)),
                field_at(model, readings, buoys),
            ]
            misses.append(fields - water.temperature(CELLS))
            distances.append(np.linalg.norm(buoys - CELLS[model.sites], axis=1))
        yield seconds, round(np.mean(distances)), *rms(misses, axis=(0, 2))


def failing(model, rng):
    def outcome(name, at, predicted):
        misses = [
            field_at(model, read(water, at, rng), at) - water.temperature(CELLS)
            for water in islice(moments(2), 1500)
        ]
        return name, float(predicted), rms(misses)

    planned = CELLS[model.sites]
    yield outcome(f"{BUOYS} buoys as planned", planned, model.expected_error())
    alive = planned[np.argsort(planned[:, 0])[FAILED:]]
    yield outcome(f"the {FAILED} westmost fail", alive, model.expected_error(alive))
    for name, options in [
        ("replan, moving at most 2", {"max_moves": 2}),
        ("replan, moving any", {}),
        ("replan, adding 2", {"n_sensors": len(alive) + 2, "max_moves": 0}),
    ]:
        proposal = replan([model], alive, **options)
        yield outcome(name, np.vstack([proposal.targets, proposal.added]), proposal.after[0])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    history = [read(water, CELLS, rng) for water in islice(moments(0), 1500)]
    model = plan(history, BUOYS, coords=CELLS)
    assumed = ["Planned sites assumed", "Estimated positions", "True positions"]
    table(["Adrift, s", "Mean drift, m", *assumed], drifting(model, rng))
    table(["Layout", "Predicted error", "Actual error"], failing(model, rng))
