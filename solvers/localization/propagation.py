"""The joint fit of positions, gains and the log-distance law to signal strengths."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.layout import lay_out
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.normal import Normal
from fieldfix.solvers.localization.start import (
    is_multi_hop,
    mean_filled_shape,
    path_filled_shape,
)

# What is believed beforehand: the exponent and its spread, and in dB shadowing and gains.
EXPONENT, EXPONENT_STD, SHADOWING, GAIN_STD = 2.5, 0.7, 4.0, 2.0
TAILS = 8  # degrees of freedom of the shadowing's Student t
DB = 10 / np.log(10)


@dataclass(frozen=True, eq=False)
class Propagation:
    """rssi = power - 10 exponent log10(distance) + gains[a] + gains[b] + shadowing."""

    graph: Graph
    rssi: Floats
    survey: Survey
    positions: Floats
    gains: Floats
    blur: Floats  # (n,), variance of each position
    spread: float  # of the nodes about the anchors' centre
    power: float = 0.0
    exponent: float = EXPONENT
    noise: float = SHADOWING
    gain_std: float = GAIN_STD
    charge: float = 0.0  # on the log of the exponent
    iterations: int = 0

    @cached_property
    def squares(self) -> Floats:
        """Squared distances, widened by the doubt in the two positions.

        Without that, a node would be drawn right onto any neighbour that chanced to be loud.
        """
        doubt = self.blur[self.graph.a] + self.blur[self.graph.b]
        return self.graph.lengths(self.positions) ** 2 + doubt / 2 + (1e-3 * self.extent) ** 2

    @cached_property
    def residuals(self) -> Floats:
        gains = self.gains[self.graph.a] + self.gains[self.graph.b]
        loss: Floats = DB / 2 * self.exponent * np.log(self.squares)
        return self.rssi - self.power - gains + loss

    @cached_property
    def precisions(self) -> Floats:
        """Of each link. Under the heavy tails, one that fits badly has less."""
        return (TAILS + 1) / (TAILS * self.noise**2 + self.residuals**2)

    @cached_property
    def extent(self) -> float:
        return _extent(self.survey)

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """Mean and precision (dim + 1, n) of coordinates and gain. Nodes lie about the anchors."""
        survey, stated = self.survey, np.isfinite(self.survey.std)
        mean = np.where(stated, survey.known, survey.plane[0])
        std = np.where(stated & (survey.std > 0), survey.std, max(self.spread, 0.7 * self.extent))
        nodes = np.ones(len(mean))
        return np.vstack([mean.T, 0 * nodes]), np.vstack([std.T, self.gain_std * nodes]) ** -2

    @cached_property
    def misfit(self) -> float:
        """Negative log posterior."""
        mean, precision = self.prior
        links = (TAILS + 1) * np.log1p((self.residuals / self.noise) ** 2 / TAILS).sum()
        nodes = (precision * (np.vstack([self.positions.T, self.gains]) - mean) ** 2).sum()
        law = ((self.exponent - EXPONENT) / EXPONENT_STD) ** 2
        widths = len(self.rssi) * np.log(self.noise) + len(self.gains) * np.log(self.gain_std)
        widths += self.charge * np.log(self.exponent / EXPONENT)
        return float((links + nodes + law) / 2 + widths)

    @cached_property
    def _equations(self) -> tuple[Normal, Floats]:
        """The nodes' normal equations, and the weights of their rows."""
        graph, free = self.graph, (self.survey.std > 0).T
        roots = np.sqrt(self.precisions)
        slopes = graph.vectors(self.positions) * (-DB * self.exponent * roots / self.squares)
        at_a = np.vstack([slopes * free[:, graph.a], roots])
        at_b = np.vstack([-slopes * free[:, graph.b], roots])
        return Normal(graph, at_a, at_b, self.prior[1]), roots

    @cached_property
    def _law(self) -> tuple[Floats, Floats, Floats]:
        """The columns of the power and the exponent, their mimics and their covariance."""
        normal, roots = self._equations
        columns = np.array([roots, -DB / 2 * np.log(self.squares) * roots])
        mimics, information = normal.eliminate(columns)
        law = np.asarray(np.linalg.inv(information + np.diag([1e-9, EXPONENT_STD**-2])), float)
        return columns, mimics, law

    def covariance(self) -> Floats:
        """(n, dim, dim), with the doubt in the gains and the law."""
        _, mimics, law = self._law
        blocks = self._equations[0].covariance() + np.einsum("gin,gh,hjn->nij", mimics, law, mimics)
        free = self.survey.std > 0
        return np.asarray(blocks[:, :-1, :-1] * free[:, None] * free[:, :, None], float)

    def own_covariance(self) -> Floats:
        """(n, dim + 1, dim + 1), of each node's coordinates and gain if all else were known."""
        priors = self.prior[1].T[:, :, None] * np.eye(self.survey.dim + 1)
        return np.asarray(np.linalg.inv(self._equations[0].blocks + priors), float)

    def stepped(self) -> "Propagation":
        """One Gauss-Newton step, shortened until it helps."""
        normal, roots = self._equations
        columns, mimics, law = self._law
        mean, precision = self.prior
        state, misses = np.vstack([self.positions.T, self.gains]), roots * self.residuals
        step = normal.solve(normal.gather(misses) + precision * (mean - state))
        pull = columns @ (misses - normal.change(step))
        pull[1] += (EXPONENT - self.exponent) / EXPONENT_STD**2 - self.charge / self.exponent
        change = law @ pull
        step -= np.tensordot(change, mimics, 1)
        for share in 0.5 ** np.arange(8):
            moved = replace(
                self,
                positions=self.survey.pin((state + share * step)[:-1].T),
                gains=self.gains + share * step[-1],
                power=float(self.power + share * change[0]),
                exponent=float(max(self.exponent + share * change[1], 1)),
                iterations=self.iterations + 1,
            )
            if moved.misfit <= self.misfit:
                return moved
        return self

    def relearned(self) -> "Propagation":
        """Update the noise, the gains' spread and the blur, by each node's own block."""
        precision, dim = self.prior[1].T, self.survey.dim
        variances = np.einsum("nii->ni", self.own_covariance())
        learned = 1 - variances * precision  # how far the data fix each unknown, 0 to 1
        squares = float(self.precisions @ self.residuals**2) * self.noise**2
        redundancy = max(len(self.rssi) - learned.sum() - 2, 0)
        return replace(
            self,
            noise=float(np.sqrt((squares + 2 * SHADOWING**2) / (redundancy + 2))),
            gain_std=float(
                np.sqrt((self.gains @ self.gains + 2 * GAIN_STD**2) / (learned[:, -1].sum() + 2))
            ),
            spread=1.2
            * float(np.sqrt(np.mean(np.square(self.positions - self.survey.plane[0])[:, :2]))),
            # A steeper law leaves each fitted coordinate less room, so it must pay or it wins
            # unfairly. Laplace's rule asks 1 for each; with the blur, half suits better.
            # Only noise that is really in the data tempts it, not the share that is assumed.
            charge=float(learned[:, :dim].sum()) / 2 * squares / (squares + 2 * SHADOWING**2),
            blur=(variances[:, :dim] * (self.survey.std > 0)).sum(axis=1),
        )


def fit_propagation(
    graph: Graph, rssi: Floats, survey: Survey, start: Floats | None
) -> Propagation:
    """The better of two cold starts, or a warm one if `start` has every linked node."""
    if survey.dim == 3 and not survey.levelled.all():
        heights = survey.known[survey.levelled, 2]
        if heights.std() < 0.2 * _extent(survey):
            survey = survey.level(float(np.median(heights)))  # strengths cannot tell such heights
    central = _amid_anchors(graph, rssi, survey)
    if start is not None and np.isfinite(start[~survey.anchors, 0]).any():
        return _converged(graph, rssi, survey, np.where(np.isnan(start), central, start))
    starts = [central]
    ranges = 10 ** ((np.median(rssi) - rssi) / (10 * EXPONENT))
    network = Network(graph, ranges, survey)
    if network.cooperative.any():
        ranges = ranges * np.median(graph.lengths(central))
        starts.append(
            np.where(
                graph.total(network.cooperative)[:, None] > 0,
                lay_out(replace(network, ranges=ranges), _shape, rigid=True),
                central,
            )
        )
    return min((_converged(graph, rssi, survey, it) for it in starts), key=lambda fit: fit.misfit)


def _extent(survey: Survey) -> float:
    """The anchors' root-mean-square distance from their centre."""
    return float(np.sqrt(survey.known[survey.anchors].var(axis=0).sum()))


def _converged(graph: Graph, rssi: Floats, survey: Survey, positions: Floats) -> Propagation:
    nothing = np.zeros(graph.nodes)
    blur = nothing + (0.2 * np.median(graph.lengths(positions))) ** 2
    fit = Propagation(
        graph, rssi, survey, survey.pin(positions), nothing, blur, spread=2 * _extent(survey)
    )
    fit = replace(fit, power=float(np.median(fit.residuals)))
    for _ in range(60):
        moved = fit.stepped()
        gain, noise = fit.misfit - moved.misfit, fit.noise
        fit = moved.relearned()
        if gain < 1e-3 * graph.nodes and abs(fit.noise / noise - 1) < 0.01:
            break
    return fit


def _amid_anchors(graph: Graph, rssi: Floats, survey: Survey) -> Floats:
    """Each node at the mean of its neighbours, the loud ones counting most."""
    roots, free = 10 ** ((rssi - np.median(rssi)) / 20)[None], ~survey.anchors
    normal = Normal(
        graph, roots * free[graph.a], -roots * free[graph.b], np.full((1, graph.nodes), 1e-9)
    )
    centre = survey.plane[0]
    spots = np.where(free[:, None], centre, survey.known)
    moves = [normal.solve(normal.gather(-roots[0] * axis))[0] for axis in graph.vectors(spots)]
    return survey.pin(spots + np.column_stack(moves))


def _shape(part: Network, _: Flags) -> Floats:
    """Scaling of the pseudo-ranges alone, stretched to the size of the anchors' figure."""
    graph, ranges, survey = part.graph, part.ranges, part.survey
    filled = path_filled_shape if is_multi_hop(graph, ranges) else mean_filled_shape
    shape = filled(graph, ranges, survey.dim)
    if survey.anchors.sum() < 2:
        return shape
    sizes = [spots[survey.anchors].var(axis=0).sum() for spots in (survey.known, shape)]
    return np.asarray(shape * np.sqrt(sizes[0] / sizes[1]), float)
