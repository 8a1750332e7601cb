"""The search of a large network, which runs elsewhere while its tracks go on.

By the time the result is back the nodes have moved. It gives its verdicts and a start, from which
a warm fit of the newest ranges catches up.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization import Fix, locate
from fieldfix.solvers.localization.verdict import settle
from fieldfix.solvers.tracking.snapshot import Snapshot, fitted
from fieldfix.solvers.tracking.state import TrackerState

SOLVING = "solving the network"
_PATIENCE_S = 300.0  # after which a search that never came back is offered again


def request(state: TrackerState, snapshot: Snapshot, unplaced: Flags) -> None:
    if state.time >= state.awaited_until:
        state.deferred, state.awaited_until = True, state.time + _PATIENCE_S
    state.reasons = dict.fromkeys(snapshot.rows[unplaced].tolist(), SOLVING) | state.reasons


def job(state: TrackerState, snapshot: Snapshot) -> Callable[[], Floats]:
    return partial(_search, snapshot, snapshot.survey(state) | snapshot.warm_start(state))


def _search(snapshot: Snapshot, options: dict[str, Any]) -> Floats:
    """The findings are JSON, padded to fill an array of `dim` columns that callers can store."""
    fix, rows = locate(snapshot.pairs, snapshot.values, **options), snapshot.rows.tolist()
    findings = {
        "rows": rows,
        "expected": snapshot.start.tolist(),
        "positions": fitted(fix).tolist(),
        "level": np.isnan(fix.positions[:, -1]).tolist(),
        "covariance": fix.covariance.tolist(),
        "trusted": snapshot.graph.total(~fix.outliers).tolist(),
        "reasons": [(rows[node], why) for node, why in fix.reasons.items()],
        "suspects": [(rows[node], why) for node, why in fix.suspect_anchors.items()],
        "radio": (fix.noise, fix.scale, fix.offset),
    }
    text, dim = json.dumps(findings).encode(), snapshot.start.shape[1]
    return np.frombuffer(text + b" " * (-len(text) % (8 * dim))).reshape(-1, dim)


def catch_up(state: TrackerState, snapshot: Snapshot, result: Floats) -> Fix:
    """What the search would have found for the snapshot's newer ranges."""
    found, rows, free = json.loads(result.tobytes()), snapshot.rows, snapshot.free
    where = np.searchsorted(found["rows"], rows).clip(max=len(found["rows"]) - 1)
    searched, expected, spots, level, covariance, trusted = (
        np.array(found[name])[where]
        for name in ("rows", "expected", "positions", "level", "covariance", "trusted")
    )
    noise, scale, offset = found["radio"]
    spots += np.nan_to_num(snapshot.start - expected)  # the way that its track has come since
    spots[searched != rows] = np.nan
    spots[~free] = snapshot.start[~free]

    kept = np.isfinite(spots[:, 0])
    outliers, iterations = np.zeros(len(snapshot.values), bool), 0
    if (kept & free).any() and len((part := snapshot.among(kept)).values):
        verdict = settle(part.network(state, scale, offset), spots[kept])
        solution, iterations = verdict.solution, verdict.solution.iterations
        spots[kept] = solution.positions
        outliers[kept[snapshot.graph.a] & kept[snapshot.graph.b]] = ~solution.trusted
        supported = verdict.support > np.maximum(trusted[kept] / 2, state.dim - 0.5)
        kept[kept] = supported & ~verdict.contested & (solution.mixture.noise < 2 * noise)
    behind = free & ~(kept & (iterations > 0))
    spots[behind] = np.nan
    positions = spots.copy()
    positions[level, -1] = np.nan

    number = {row: node for node, row in enumerate(rows.tolist())}
    reasons, suspects = (
        {number[row]: why for row, why in found[name] if row in number}
        for name in ("reasons", "suspects")
    )
    return Fix(
        positions=positions,
        heights=spots[:, 2] if state.dim == 3 else None,
        outliers=outliers,
        residuals=snapshot.values - offset - scale * snapshot.graph.lengths(spots),
        noise=noise,
        iterations=iterations,
        reasons=dict.fromkeys(behind.nonzero()[0].tolist(), SOLVING) | reasons,
        suspect_anchors=suspects,
        scale=scale,
        offset=offset,
        compute_covariance=lambda: covariance,
    )
