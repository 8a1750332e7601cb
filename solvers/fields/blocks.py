"""Work on tall matrices a slice at a time, so that no temporary is as large as they are."""

from collections.abc import Iterator

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices, Singles

_BLOCK = 1 << 17  # numbers in a slice: it stays in the processor's cache


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices over `count` items of `width` numbers each."""
    size = max(_BLOCK // max(width, 1), 256)
    return (slice(start, start + size) for start in range(0, count, size))


def weighted_gram(rows: Singles, weights: Floats) -> Floats:
    """rows' diag(weights) rows."""
    gram = np.zeros((rows.shape[1],) * 2)
    for block in blocks(*rows.shape):
        scaled = rows[block] * np.sqrt(weights[block, None])
        gram += scaled.T @ scaled
    return gram


def quadratic_forms(rows: Singles, matrix: Floats) -> Floats:
    """The diagonal of rows matrix rows'."""
    forms, single = np.empty(len(rows)), matrix.astype(np.float32)
    for block in blocks(*rows.shape):
        forms[block] = np.vecdot(rows[block] @ single, rows[block])
    return forms


def whitener(covariance: Floats) -> Floats:
    """The lower triangular matrix that turns variables with this covariance into unit ones."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)), float)


def thinned(indices: Indices, count: int) -> Indices:
    """At most `count` of the indices, in order, drawn the same way every time."""
    if len(indices) <= count:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, count, replace=False))
