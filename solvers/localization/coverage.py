"""How well a set of anchors would place a tag."""

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.localization.mirrors import reflect

BATCH = 100_000  # pairs of a point and an anchor


def expected_error(
    points: ArrayLike, anchors: ArrayLike, noise: float, radio_range: float = np.inf
) -> Floats:
    """(m,) root-mean-square horizontal error of a tag at each of `points` (m, dim).

    It is the Cramér-Rao bound for ranges of this noise to the `anchors` (a, dim) within radio
    range, and inf where they are too few or the tag's mirror image would fit as well.
    """
    spots, fixed = np.asarray(points, float), np.asarray(anchors, float)
    if spots.ndim != 2 or spots.shape[1] not in (2, 3):
        raise ValueError(f"points must have shape (m, 2) or (m, 3), not {spots.shape}")
    if not fixed.size or not spots.size:
        return np.full(len(spots), np.inf)
    if fixed.shape[1:] != spots.shape[1:]:
        raise ValueError(f"anchors must have shape (a, {spots.shape[1]}), not {fixed.shape}")
    if not noise > 0:
        raise ValueError(f"noise must be above 0, not {noise}")
    batches = np.array_split(spots, min(1 + len(spots) * len(fixed) // BATCH, len(spots)))
    return np.concatenate([_errors(some, fixed, noise, radio_range) for some in batches])


def _errors(points: Floats, anchors: Floats, noise: float, radio_range: float) -> Floats:
    vectors = anchors - points[:, None]
    heard = np.linalg.norm(vectors, axis=2) <= radio_range
    covered, errors = heard.any(axis=1), np.full(len(points), np.inf)
    if covered.any():
        counts = heard.sum(axis=1)[covered]
        first, precision = np.cumsum(counts) - counts, np.full(counts.sum(), noise**-2.0)
        mirrors = reflect(vectors[heard].T, precision, first, np.zeros(len(counts), bool))
        ridge = 1e-9 / noise**2 * np.eye(points.shape[1])
        covariance = np.linalg.inv(mirrors.information + ridge)
        unique = mirrors.refuted | mirrors.near | mirrors.upright
        errors[covered] = np.where(
            unique, np.sqrt(covariance[:, 0, 0] + covariance[:, 1, 1]), np.inf
        )
    return errors
