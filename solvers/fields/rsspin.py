"""RSSPIN: robust sparse sensor placement based on indicators of noise.

From J. Mar. Sci. Eng. 12(7), 1220 (2024), whose symbols and equation numbers are used here.
docs/methods-fields.md lists the departures from the printed algorithm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices, Singles
from fieldfix.solvers.fields.blocks import blocks

_EXTRAPOLATION_LIMIT = 0.5  # the paper's delta
_Product = tuple[Singles, Singles]  # A and C X


@dataclass(frozen=True, eq=False)
class RsspinFit:
    """The history X, (site, time), fitted as A C X."""

    selection: Singles  # C, (p, site): not negative, few columns in use, rows of unit length
    reconstruction: Singles  # A, (site, p)
    strengths: Floats  # (site,) length of each column of C, or minus how long it has been empty
    filled: Singles  # X, with the fit in place of gaps and outliers
    objectives: Floats  # equation 10 after each iteration, for X scaled to unit spread
    misfits: Floats  # the weighted RMS of X - A C X after each iteration, on that scale

    @property
    def sites(self) -> Indices:
        return np.argsort(-self.strengths, kind="stable")[: len(self.selection)]

    def gain(self, sites: Indices) -> Floats:
        """Equation 37: the (site, sensor) matrix that turns readings into a field."""
        inverse = np.linalg.pinv(self.filled[sites].astype(float), rtol=1e-5)
        return np.asarray(self.reconstruction @ (self.selection @ self.filled @ inverse))


def noise_weights(squares: Singles, beta: float, gamma: float) -> Singles:
    """Equation 29, from squared residuals: near 1 for small noise and 0 for an outlier."""
    weights = np.float32(2 * beta) - squares
    weights /= 4 * gamma
    np.tanh(weights, out=weights)  # the logistic function, in a form that cannot overflow
    weights += 1
    weights /= 2
    return weights


def rsspin(
    history: ArrayLike,
    count: int,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    iterations: int = 100,
) -> RsspinFit:
    """Choose `count` sensors for a (site, time) history with NaN where it is missing.

    By default alpha rises until `count` columns of C are left, and beta and gamma follow the size
    of the residuals. Given ones apply to the history scaled to unit spread. An iteration costs
    O(count * site * time). The problem is not convex: the result depends on the seeded start.
    """
    data = np.array(history, dtype=np.float32, order="C")
    known = np.isfinite(data)
    data[~known] = 0
    scale = 1.25 * float(np.abs(data).sum(dtype=float)) / max(int(known.sum()), 1) or 1.0
    data /= scale
    filled = np.where(np.abs(data) < 5, data, 0)  # a fit that began on spikes would keep them
    selection = _random_start(filled, count)
    reconstruction, signals = _regress(filled, selection)
    norm = _squared_norm(filled)
    ahead, momentum, lipschitz = selection, 1.0, 0.0
    objectives: list[float] = []
    strengths = np.zeros(len(data))
    squares = [1.0]  # the weighted mean square residual
    for iteration in range(iterations):
        # Equations 16 and 18. With the fit in place of what W turns down, W . (X - A C X) is
        # filled - A C X, and no weight exceeds 1.
        gram = reconstruction.T @ reconstruction
        gradient = (gram @ (ahead @ filled) - reconstruction.T @ filled) @ filled.T
        last_lipschitz, lipschitz = lipschitz, float(np.linalg.eigvalsh(gram)[-1]) * norm + 1e-12
        stepped = np.maximum(ahead - gradient / lipschitz, 0)
        progress = min((iteration + 1) / (0.8 * iterations), 1)
        survivors = round(len(data) * (count / len(data)) ** progress)
        threshold = _pruning(stepped, survivors) if alpha is None else alpha / lipschitz
        previous, selection = selection, _shrink_columns(stepped, threshold, selection)

        reconstruction, signals = _regress(filled, selection)
        limit = max(12.5 * squares[-1], 0.5) if beta is None else beta
        objective, square = _reweigh(
            data, known, filled, (reconstruction, signals), limit, gamma or limit / 8
        )
        lengths = np.linalg.norm(selection, axis=0)
        strengths = np.where(lengths > 0, lengths, np.minimum(strengths, 0) - 1 / iterations)
        objective += (alpha or 0) * float(lengths.sum())

        last_momentum, momentum = momentum, (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        ahead = selection
        if objectives and objective < objectives[-1]:  # equations 15 and 19; otherwise restart
            cap = _EXTRAPOLATION_LIMIT * (last_lipschitz / lipschitz) ** 0.5
            ahead = selection + min((last_momentum - 1) / momentum, cap) * (selection - previous)
        objectives.append(objective)
        squares.append(square)
        settled = len(objectives) > 1 and abs(objectives[-2] - objective) < 1e-6 * abs(objective)
        if settled and (alpha is not None or progress == 1):
            break
    filled *= scale
    return RsspinFit(
        selection, reconstruction, strengths, filled, np.array(objectives), np.sqrt(squares[1:])
    )


def _random_start(data: Singles, count: int) -> Singles:
    """Each row leans to the sites that vary like one site, drawn for what the others miss."""
    rng = np.random.default_rng(0)
    lengths = np.sqrt(np.vecdot(data, data)) + 1e-12
    unlike = np.ones(len(data))
    rows = np.empty((count, len(data)), np.float32)
    for row in rows:
        odds = unlike * lengths**2 + 1e-30
        seed = rng.choice(len(data), p=odds / odds.sum())
        likeness = np.clip(data @ data[seed] / (lengths * lengths[seed]), 0, 1)
        unlike = np.minimum(unlike, 1 - likeness**2)
        row[:] = np.where(likeness > 0.3, likeness, 0) ** 16
        row[seed] = 1
    return _unit_rows(rows)


def _squared_norm(data: Singles) -> float:
    """The largest squared singular value, by power iteration."""
    vector = data[np.vecdot(data, data).argmax()]
    for _ in range(8):
        vector = (data @ (vector / (np.linalg.norm(vector) + 1e-12))) @ data
    return float(np.linalg.norm(vector))


def _pruning(stepped: Singles, survivors: int) -> float:
    """The threshold that leaves so many columns."""
    lengths = np.linalg.norm(stepped, axis=0)
    return float(np.sort(lengths)[-survivors - 1]) if survivors < len(lengths) else 0.0


def _shrink_columns(stepped: Singles, threshold: float, fallback: Singles) -> Singles:
    """Algorithm 1, then rows of unit length, so that A cannot grow to dodge the penalty."""
    lengths = np.linalg.norm(stepped, axis=0)
    shrunk = stepped * (np.maximum(lengths - threshold, 0) / np.maximum(lengths, 1e-20))
    for row in np.flatnonzero(np.vecdot(shrunk, shrunk) < 1e-20):
        shrunk[row, fallback[row].argmax()] = 1
    return _unit_rows(shrunk)


def _unit_rows(rows: Singles) -> Singles:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _regress(filled: Singles, selection: Singles) -> _Product:
    """Equation 24 on the filled history, which lowers the weighted equation 23."""
    signals = selection @ filled
    return filled @ _solved(signals, signals).T, signals


def _solved(rows: Singles, right: Singles) -> Singles:
    """(rows rows')^-1 right, even if the rows are not independent."""
    exact = rows.astype(float)
    gram = exact @ exact.T
    ridge = (1e-8 * gram.trace() + 1e-20) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, right).astype(np.float32)


def _reweigh(
    data: Singles, known: Flags, filled: Singles, fit: _Product, beta: float, gamma: float
) -> tuple[float, float]:
    """Update W and refill the history. Gives F + H, and the weighted mean square residual.

    A C X merely repeats a gap in a chosen site, so the fill is the projection on A of every site.
    """
    reconstruction, signals = fit
    consensus = _solved(reconstruction.T, reconstruction.T @ filled)
    objective = misfit = weight = 0.0
    for block in blocks(*data.shape):
        squares = ((data[block] - reconstruction[block] @ signals) * known[block]) ** 2
        weights = noise_weights(squares, beta, gamma) * known[block]
        fill = reconstruction[block] @ consensus
        np.add(fill, weights * (data[block] - fill), out=filled[block])
        # At the best W, an entry's share of F + H is a soft minimum of residual^2 / 2 and beta.
        softness = gamma * np.log(np.maximum(weights, 1 - weights))
        objective += float((np.minimum(squares / 2, beta) + softness).sum())
        misfit += float(np.vdot(weights, squares))
        weight += float(weights.sum())
    return objective, misfit / max(weight, 1)
