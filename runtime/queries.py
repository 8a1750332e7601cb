"""Answers that change nothing, the same for a gateway and a replay."""

from math import inf

import numpy as np

from fieldfix.runtime.advice import TYPICAL_NOISE
from fieldfix.runtime.commands import (
    Answer,
    Command,
    Coverage,
    Data,
    GetCoverage,
    GetFile,
    GetLinkSeries,
    GetSensorSeries,
)
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.engine.links import link_key
from fieldfix.runtime.engine.sensors import sensor_key
from fieldfix.runtime.engine.series import Recorder
from fieldfix.runtime.frames import Frame

SERIES_S = 600.0
COVERAGE_CELLS = 10_000
COVERAGE_PAIRS = 200_000  # of cells and anchors, so that an answer never holds up the gateway


def answer(query: Command, engine: Engine, recorder: Recorder, now: float) -> Answer:
    match query:
        case GetFile():
            return Data(engine.store.path(query.hash).read_bytes())
        case GetLinkSeries(a, b):
            ranges = recorder.series(link_key(a, b, False), "m", now - SERIES_S, now)
            if ranges.times:
                return ranges
            signals = recorder.series(link_key(a, b, True), "dBm", now - SERIES_S, now)
            return signals if signals.times else ranges
        case GetSensorSeries(node, quantity):
            sensor = engine.state.sensors.by_quantity.get(quantity, {}).get(node)
            span = max(SERIES_S, 100 * ((sensor and sensor.pace.interval) or 0))
            unit = sensor.unit if sensor else ""
            return recorder.series(sensor_key(node, quantity), unit, now - span, now)
        case GetCoverage():
            return _coverage(query, engine)
    raise ValueError(f"{type(query).__name__} is not possible here")


def _coverage(query: GetCoverage, engine: Engine) -> Coverage:
    from fieldfix.solvers.localization import expected_error

    lower, upper = np.array(query.lower), np.array(query.upper)
    size = upper - lower
    if not (size > 1e-9).all():
        raise ValueError("the coverage area is empty")
    cells = min(COVERAGE_CELLS, COVERAGE_PAIRS // max(len(query.anchors), 1))
    columns, rows = np.clip(size / np.sqrt(size.prod() / cells), 2, cells // 2).astype(int).tolist()
    x, y = ((np.arange(count) + 0.5) / count for count in (columns, rows))
    points = lower + size * np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    anchors = np.reshape([anchor[:2] for anchor in query.anchors], (-1, 2))
    frame = Frame(engine.survey.frame.geographic, tuple((lower + upper) / 2))
    noise = engine.state.positions.noise or TYPICAL_NOISE
    reach = query.radio_range or inf
    errors = expected_error(frame.to_metres(points), frame.to_metres(anchors), noise, reach)
    return Coverage((rows, columns), errors.astype(np.float32).tobytes(), noise)
