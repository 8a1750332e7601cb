"""Whether a node's ranges would fit as well if it were mirrored across its neighbours."""

from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import norms

DECISIVE = 20.0  # χ² at which an alternative is ruled out
HARMLESS = 9.0  # χ² of a move that stays within the error ellipse


class Mirrors(NamedTuple):
    """For m nodes, the reflection that their references resist least."""

    shift: Floats  # (m, dim), from the node to its image
    refuted: Flags  # the image does not fit
    near: Flags  # the node is so nearly on the mirror that its image is the same answer
    single: Flags  # there is one image, and not a whole circle of them
    upright: Flags  # the image differs in height alone
    information: Floats  # (m, dim, dim), of the node's position


def reflect(vectors: Floats, precision: Floats, first: Indices, levelled: Flags) -> Mirrors:
    """Test nodes whose `vectors` (dim, r) lead to references, grouped from `first` on.

    Mirroring a node at height h over a plane changes its range d to a reference e off that
    plane by about 2he/d. So the least misfit is 4h²λ, where λ is the least eigenvalue of the
    references' scatter weighted by precision/d². A `levelled` node keeps its height.
    """
    dim, counts = len(vectors), np.diff(first, append=len(precision))
    rows = np.vstack([vectors, np.ones(len(precision))])
    rows *= np.sqrt(precision / (norms(vectors) ** 2 + 1 / precision))
    moments = np.add.reduceat(rows[:, None] * rows, first, axis=2).transpose(2, 0, 1)
    if levelled.any():
        moments[levelled, 2] = moments[levelled, :, 2] = 0
        moments[levelled, 2, 2] = 2 * np.add.reduceat(precision, first)[levelled]
    information, mass = moments[:, :dim, :dim], moments[:, dim, dim]
    centre = moments[:, dim, :dim] / mass[:, None]
    spreads, axes = np.linalg.eigh(information - moments[:, :dim, dim:] * centre[:, None])
    heights = np.einsum("mi,mij->mj", centre, axes)
    # A node amid its references has no height, but is held as if it had their thickness.
    misfits = 4 * spreads * np.maximum(heights**2, spreads / mass[:, None])
    shift = 2 * heights[:, :1] * axes[:, :, 0]
    needed = dim + 1 - levelled
    single = (counts >= needed - 1) & (misfits[:, 1] >= DECISIVE)
    sideways = np.einsum("mi,mij,mj->m", shift[:, :2], information[:, :2, :2], shift[:, :2])
    return Mirrors(
        shift,
        refuted=(counts >= needed) & (misfits[:, 0] >= DECISIVE),
        near=(counts >= needed) & single & (4 * mass * heights[:, 0] ** 4 < HARMLESS),
        single=single,
        upright=single & (sideways < HARMLESS / 2) & (np.abs(axes[:, -1, 0]) > 0.9) & (dim == 3),
        information=information,
    )
