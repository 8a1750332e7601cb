"""Robust multilateration: each node on its own, from ranges to nodes that hold still."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import norms
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network

SUBSETS = {2: 66, 3: 165}  # of ranges, tried for each node
MODES = 3  # distinct crossings that are polished and compared
APART = 25.0  # squared standard errors beyond which two positions are different answers
BATCH = 1_000_000  # numbers in the largest array


class Seats(NamedTuple):
    """The best position for each node, and its strongest distant rival."""

    best: Floats  # (m, dim)
    gain: Floats  # log likelihood over the position that the node had
    rival: Floats  # (m, dim)
    margin: Floats  # log likelihood over the rival; inf if there is none


class _Spheres(NamedTuple):
    """The ranges of m nodes, padded to the same number r."""

    centres: Floats  # (dim, m, r)
    radii: Floats  # (m, r)
    real: Flags  # (m, r); False for padding
    height: Floats  # (m,); NaN if unknown

    def offsets(self, spots: Floats) -> Floats:
        """(dim, m, c, r) for spots (dim, m, c)."""
        return spots[..., None] - self.centres[:, :, None]


def multilaterate(
    network: Network, positions: Floats, nodes: Indices, references: Flags, mixture: Mixture
) -> Seats:
    """Try the crossings of each node's ranges to the references, and keep the best supported.

    Every node needs at least one such range. Known heights and the side are respected.
    """
    degree = int(network.graph.degree[nodes].max())
    batch = max(BATCH // (degree * 6 * SUBSETS[network.survey.dim]), 1)
    batches = (nodes[first : first + batch] for first in range(0, len(nodes), batch))
    seats = [_seat(network, positions, some, references, mixture) for some in batches]
    return Seats(*map(np.concatenate, zip(*seats, strict=True)))


def _seat(
    network: Network, positions: Floats, nodes: Indices, references: Flags, mixture: Mixture
) -> Seats:
    spheres, survey = _gather(network, positions, nodes, references), network.survey
    crossings = _crossings(spheres)
    trespass = survey.trespass(np.moveaxis(crossings, 0, -1))
    modes = _distinct_modes(spheres, crossings, trespass > 0, mixture.noise)
    spots, information = _polish(spheres, modes, mixture.noise)
    spots = np.concatenate([spots, positions[nodes].T[..., None]], axis=2)

    residuals = spheres.radii[:, None] - norms(spheres.offsets(spots))
    scores = (mixture.log_density(residuals) * spheres.real[:, None]).sum(axis=2)
    points = np.moveaxis(spots, 0, -1)
    unlevelled = np.isnan(spheres.height)[:, None]
    scores -= np.minimum(np.square(survey.trespass(points) / mixture.noise), 1e3) * unlevelled
    rows, winner = np.arange(len(nodes)), scores[:, :-1].argmax(axis=1)
    best, top = points[rows, winner], scores[rows, winner]
    shifts = points - best[:, None]
    apart = np.einsum("mci,mij,mcj->mc", shifts, information[rows, winner], shifts) > APART
    rivals = np.where(apart, scores, -np.inf)
    second = rivals.argmax(axis=1)
    return Seats(best, top - scores[:, -1], points[rows, second], top - rivals[rows, second])


def _gather(network: Network, positions: Floats, nodes: Indices, references: Flags) -> _Spheres:
    graph, survey = network.graph, network.survey
    arcs = graph.leaving(nodes)
    rows = np.repeat(np.arange(len(nodes)), graph.degree[nodes])
    heard = references[graph.arcs.target[arcs]]
    arcs, rows = arcs[heard], rows[heard]
    # By length, so that the subsets tried do not depend on how the nodes are numbered.
    arcs = arcs[np.lexsort((network.ranges[graph.arcs.link[arcs]], rows))]
    counts = np.bincount(rows, minlength=len(nodes))[:, None]
    slots = np.arange(counts.max())
    arcs = arcs[np.cumsum(counts)[:, None] - counts + slots % counts]
    height = np.where(survey.levelled[nodes], survey.known[nodes, -1], np.nan)
    centres = positions.T[:, graph.arcs.target[arcs]]
    return _Spheres(centres, network.ranges[graph.arcs.link[arcs]], slots < counts, height)


@cache
def _subsets(count: int, dim: int) -> Indices:
    """(SUBSETS, dim) choices among `count` ranges: all of them, repeated, or a random sample."""
    rng = np.random.default_rng(0)
    if count > 30:
        return rng.random((SUBSETS[dim], count)).argsort(axis=1)[:, :dim]
    every = list(combinations(np.arange(max(count, dim)) % count, dim))
    return np.resize(rng.permuted(rng.permutation(every), axis=1), (SUBSETS[dim], dim))


def _crossings(spheres: _Spheres) -> Floats:
    dim, counts = len(spheres.centres), spheres.real.sum(axis=1)
    most = int(counts.max())
    tried = min(most ** (dim - 1) * (most - 1) // 2 + 1, SUBSETS[dim])
    picks = np.array([_subsets(count, dim)[:tried] for count in counts.tolist()])
    rows = np.arange(len(counts))[:, None, None]
    return intersect(spheres.centres[:, rows, picks], spheres.radii[rows, picks], spheres.height)


def intersect(centres: Floats, radii: Floats, height: Floats) -> Floats:
    """(dim, m, 2c): both points where `dim` spheres meet, or two spheres and a known height.

    `centres` is (dim, m, c, dim), `radii` (m, c, dim), and `height` (m,), NaN where unknown.
    """
    dim, tiny = len(centres), 1e-9 * (radii.max() or 1)
    # Subtracting the first sphere leaves planes: normal · x = level, with x from its centre.
    normals = centres[..., 1:] - centres[..., :1]
    levels = (radii[..., :1] ** 2 - radii[..., 1:] ** 2 + (normals**2).sum(axis=0)) / 2
    if dim == 2:
        line = np.array([-normals[1, ..., 0], normals[0, ..., 0]])
        foot, size = normals[..., 0] * levels[..., 0], norms(line) + tiny
    else:
        known = np.isfinite(height)
        unit = radii[known, :, 0] + tiny
        normals[..., 1][:, known] = np.array([0, 0, 1])[:, None, None] * unit
        levels[known, :, 1] = (height[known, None] - centres[2, known, :, 0]) * unit
        one, other = normals[..., 0], normals[..., 1]
        line = np.cross(one, other, axis=0)
        foot = np.cross(levels[..., 0] * other - levels[..., 1] * one, line, axis=0)
        size = norms(line) + tiny**2
    foot /= size**2
    along = line / size * np.sqrt(np.abs(radii[..., 0] ** 2 - (foot**2).sum(axis=0)))
    foot += centres[..., 0]
    crossings: Floats = np.concatenate([foot + along, foot - along], axis=2)
    if dim == 3:
        crossings[2, known] = height[known, None]
    return crossings


def _distinct_modes(spheres: _Spheres, spots: Floats, barred: Flags, noise: float) -> Floats:
    """(dim, m, MODES): the crossings that most ranges pass near, no two close together."""
    misses = (spheres.radii[:, None] - norms(spheres.offsets(spots))) / (3 * noise)
    support = (spheres.real[:, None] / (1 + misses * misses)).sum(axis=2) - barred
    rows, modes = np.arange(len(support)), []
    for _ in range(MODES):
        modes.append(spots[:, rows, support.argmax(axis=1)])
        support[norms(spots - modes[-1][..., None]) < 8 * noise] -= spheres.real.shape[1]
    return np.stack(modes, axis=2)


def _polish(spheres: _Spheres, spots: Floats, noise: float) -> tuple[Floats, Floats]:
    """A few reweighted Gauss-Newton steps. Also gives each spot's information matrix."""
    dim = len(spots)
    for width in (4, 3, 3, 3):
        offsets = spheres.offsets(spots)
        lengths = norms(offsets) + 1e-6 * noise
        residuals = spheres.radii[:, None] - lengths
        weights = spheres.real[:, None] / (1 + (residuals / (width * noise)) ** 4)
        units = offsets / lengths
        units[-1, np.isfinite(spheres.height)] = 0
        weighted = (units * weights).transpose(1, 2, 0, 3)
        information = weighted @ units.transpose(1, 2, 3, 0)
        bend = np.abs((weights * residuals / np.maximum(lengths, noise)).sum(axis=2)) + 1e-6
        damped = information + bend[..., None, None] * np.eye(dim)
        step = np.linalg.solve(damped, weighted @ residuals[..., None])
        spots = spots + step[..., 0].transpose(2, 0, 1)
    return spots, information / noise**2
