"""How far a solution can be believed, node by node, and the reseating of the doubtful."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.graph import Graph, norms
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.multilateration import Seats, multilaterate
from fieldfix.solvers.localization.network import NEGLIGIBLE, Network
from fieldfix.solvers.localization.normal import Normal
from fieldfix.solvers.localization.placeability import Placement, placeable
from fieldfix.solvers.localization.refine import Descent, Solution
from fieldfix.solvers.localization.triangles import CLASH, mean_broken_share

SMALL = 400  # links; below this, single ranges can decide between optima
CLEAR_MARGIN = 3.0  # log likelihood by which an answer must beat a rival, odds of 20 to 1


@dataclass(frozen=True, eq=False)
class Verdict:
    solution: Solution
    shaky: bool = False  # strained, and no second attempt of the search came to the same end

    @cached_property
    def good_links(self) -> Graph:
        return self.solution.network.graph.only(self.solution.trusted)

    @cached_property
    def support(self) -> Floats:
        """The expected number of good ranges of each node."""
        return self.solution.network.graph.total(self.solution.weights)

    @cached_property
    def doubtful(self) -> Flags:
        """Nodes with so few good ranges, for this network, that they may sit in the wrong place."""
        network = self.solution.network
        degree, dim = network.graph.degree, network.survey.dim
        usual = self.solution.weights.mean() * degree
        # A wrong place seldom meets more than a dozen ranges, unless they are a clear minority.
        enough = np.maximum(0.65 * usual, np.clip(0.85 * usual, 2 * dim + 2.5, 11))
        few: Flags = self.support < enough
        few &= self.support < degree - 0.5
        return (few | self.solution.trespassers) & (degree >= dim) & ~network.survey.anchors

    @cached_property
    def precarious(self) -> Flags:
        """Doubtful nodes with at most four good ranges to spare."""
        return self.doubtful & (self.support < self.solution.network.survey.dim + 4.5)

    @cached_property
    def vague(self) -> bool:
        """Noise this large more often means a failed fit than a poor radio."""
        return self.solution.mixture.noise > 0.05 * self.solution.mixture.reach

    @cached_property
    def seats(self) -> Seats:
        """Where the doubtful nodes would go, each on its own."""
        solution, nodes = self.solution, np.flatnonzero(self.doubtful)
        everyone = np.ones_like(self.doubtful)
        return multilaterate(
            solution.network, solution.positions, nodes, everyone, solution.mixture
        )

    @cached_property
    def contested(self) -> Flags:
        """Doubtful nodes that fit about as well elsewhere, or no better than chance allows."""
        contested = self.doubtful.copy()
        if contested.any():
            seats, mixture = self.seats, self.solution.mixture
            graph, dim = self.solution.network.graph, self.solution.network.survey.dim
            shift = seats.rival - seats.best
            sideways = np.hypot(shift[:, 0], shift[:, 1]) > 3 * mixture.noise
            # Random ranges, too, meet somewhere. Such a broken node is taken as 1 in 1,000.
            fit = graph.total(mixture.log_density(self.solution.residuals) + np.log(mixture.span))
            luck = dim * np.log(mixture.span / (2.5 * mixture.noise)) - np.log(1000)
            rivalled = (seats.margin < CLEAR_MARGIN) & sideways
            contested[self.doubtful] = rivalled | (seats.gain > 5) | (fit[self.doubtful] < luck)
        return contested | self.doubtful | self.strained if self.shaky else contested

    @cached_property
    def placement(self) -> Placement:
        return self.place_without(self.contested)

    def place_without(self, left_out: Flags) -> Placement:
        solution, graph = self.solution, self.good_links
        if left_out.any():
            graph = graph.only(~(left_out[graph.a] | left_out[graph.b]))
        noise = solution.mixture.cautious_noise
        return placeable(graph, solution.positions, solution.network.survey, noise)

    @cached_property
    def stranded(self) -> Flags:
        """Nodes without a position that have links enough for one."""
        graph, survey = self.solution.network.graph, self.solution.network.survey
        placed = self.placement.placed
        stranded: Flags = ~placed & (graph.degree > survey.dim)
        if not stranded.any():
            return stranded
        # No search helps a detached part: it needs an anchor or, with none, to be the largest.
        if not survey.anchors.any():
            return np.asarray(stranded & (graph.part_sizes > placed.sum()), bool)
        part = graph.parts()
        return stranded & np.isin(part, part[survey.anchors])

    @cached_property
    def strained(self) -> Flags:
        """Nodes around which the links fit far worse than elsewhere.

        Outliers strike links one by one. A fold or tear breaks many in one place.
        """
        solution, graph = self.solution, self.solution.network.graph
        surprise = np.minimum(np.square(solution.residuals / solution.mixture.noise), 9)
        surprise = (surprise - surprise.mean()) / (surprise.std() or 1)
        own = np.maximum(graph.total(surprise), 0) ** 2 / np.maximum(graph.degree, 1) - 0.5
        around = (own + graph.total(own[graph.b], own[graph.a])) / np.sqrt(2 * graph.degree + 2)
        return np.asarray(around > max(np.log(graph.nodes) - 0.3, 3.5), bool)

    @cached_property
    def narrow_misses(self) -> Flags:
        """Rejected links that are not far off. A flip makes those, and wild values seldom do."""
        solution = self.solution
        narrow: Flags = np.abs(solution.residuals) < 0.15 * solution.network.reach
        return narrow & ~solution.trusted

    @cached_property
    def torn(self) -> bool:
        """Whether more narrow misses gather at some node than chance would put there."""
        if np.count_nonzero(self.narrow_misses) < 3:
            return False
        graph = self.solution.network.graph
        usual = graph.degree * self.narrow_misses.mean() + NEGLIGIBLE
        count = np.maximum(graph.total(self.narrow_misses), usual)
        surprise = count * np.log(count / usual) - count + usual  # Poisson's
        return bool(surprise.max() > np.log(graph.nodes) + 1)

    @cached_property
    def thin(self) -> bool:
        """Whether links run mostly along a line or plane, across which parts flip cheaply."""
        graph, dim = self.good_links, self.solution.network.survey.axes
        units = graph.vectors(self.solution.positions)[:dim]
        units /= norms(units) + NEGLIGIBLE
        blocks = Normal(graph, units, units, np.zeros((dim, graph.nodes))).blocks
        roundness = np.linalg.det(blocks * (dim / np.maximum(graph.degree, 1))[:, None, None])
        return bool(np.mean(roundness < 0.45) > 0.4)

    @cached_property
    def sprawling(self) -> bool:
        """Whether the nodes spread wider than they would in a disc, so there are narrow places."""
        network = self.solution.network
        disc = network.reach**2 * network.graph.nodes / network.graph.degree.mean()
        return bool(self.solution.positions.var(axis=0).sum() > 1.3 * disc)

    @cached_property
    def well_knit(self) -> bool:
        """Whether no part hangs on so few links that a couple of outliers could have moved it."""
        graph, survey = self.good_links, self.solution.network.survey
        seed = graph.around(int(self.support.argmax()))
        loose = self.placement.placed & ~survey.anchors & ~graph.closure(seed, survey.dim + 3)
        return bool(loose.sum() <= 2 + 0.001 * graph.nodes)

    @cached_property
    def senseless(self) -> bool:
        """Whether the positions explain the ranges hardly better than their mean does."""
        mixture = self.solution.mixture
        if mixture.noise < 0.15 * mixture.reach or mixture.redundancy < 10:
            return False
        spread = self.solution.network.ranges[self.solution.trusted].std()
        return bool(mixture.noise > 0.75 * spread)

    @cached_property
    def unmoored(self) -> bool:
        """Whether the ranges disown most anchors, as they do in another unit than theirs."""
        network = self.solution.network
        degree, survey = network.graph.degree, network.survey
        if not survey.anchors.any():
            return False
        # A network that is placed outweighs the few triangles that it may have with its anchors.
        weighty = network.cooperative.any() and self.placement.placed[~survey.anchors].any()
        if not weighty and mean_broken_share(network) > CLASH:
            return True
        heard = survey.anchors & (degree > survey.dim)
        disowned = heard & (self.support < 0.5 * self.solution.weights.mean() * degree)
        heard[list(survey.suspects)] = disowned[list(survey.suspects)] = True
        return bool(network.cooperative.any() and disowned.sum() > max(heard.sum() / 2, 1))

    @cached_property
    def convincing(self) -> bool:
        """Whether a further search would be a waste of time."""
        mixture, clean = self.solution.mixture, self.solution.trusted.all()
        if mixture.redundancy < 30 and clean and mixture.noise < 0.02 * mixture.reach:
            return bool(self.stranded.mean() <= 0.01)
        if self.vague or mixture.redundancy < 10 or self.strained.any():
            return False
        if self.precarious.mean() > 0.05 or self.stranded.mean() > 0.01:
            return False
        return self.well_knit and not self.thin


def settle(
    network: Network, positions: Floats, mixture: Mixture | None = None, hasty: bool = False
) -> Verdict:
    """Refine, and move each doubtful node that fits clearly better elsewhere, in turn.

    `hasty` gives up at once on a fold in a bent network, which is quicker grown afresh.
    """
    descent, iterations = Descent(network, positions), 0
    for turn in range(10):
        solution = descent.converge(mixture, steps=3 + turn)
        iterations, mixture = iterations + solution.iterations, solution.mixture
        verdict = Verdict(replace(solution, iterations=iterations))
        stuck = len(network.ranges) > SMALL and (turn > 1 or (hasty and verdict.sprawling))
        if stuck and verdict.strained.mean() > 0.1:
            break  # folded, and single nodes will not mend that
        if verdict.doubtful.any() and (verdict.seats.gain > 1).any():
            descent.move_to(_reseated(verdict))
        elif solution.converged:
            break
    return verdict


def _reseated(verdict: Verdict) -> Floats:
    """Of two linked nodes that would each move, the one that gains less may be right to wait."""
    graph, gain = verdict.solution.network.graph, np.zeros(len(verdict.doubtful))
    gain[verdict.doubtful] = verdict.seats.gain
    moving, slight = gain > 1, gain < 8
    both = moving[graph.a] & moving[graph.b]
    a, b = graph.a[both], graph.b[both]
    lesser = np.where(gain[a] < gain[b], a, b)
    moving[lesser[slight[lesser]]] = False
    positions = verdict.solution.positions.copy()
    positions[moving] = verdict.seats.best[moving[verdict.doubtful]]
    return positions
