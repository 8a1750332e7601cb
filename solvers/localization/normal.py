"""The normal equations of a least-squares problem on a graph, solved as its size suits."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph

DENSE_SOLVE, DENSE_INVERSE = 500, 2500  # most unknowns
COVARIANCE_DRAWS = 200

Inverse = Callable[[Floats], Floats]


class Normal:
    """JᵀJ + diag(precision), where each row of J is a link and touches its two nodes.

    `at_a` and `at_b` (m, k) are a row's derivatives by the m unknowns of either end, already
    weighted. `precision` and all steps are (m, n). Large systems go to conjugate gradients,
    which suit well-connected graphs; if those stall, to a sparse factorization. Pass that
    `factor` on to the next system of the same shape, and it serves as the preconditioner.
    """

    def __init__(
        self,
        graph: Graph,
        at_a: Floats,
        at_b: Floats,
        precision: Floats,
        factor: Inverse | None = None,
    ) -> None:
        self.graph, self.at_a, self.at_b, self.factor = graph, at_a, at_b, factor
        self.precision = precision
        size = len(at_a)
        self.blocks = np.empty((graph.nodes, size, size))  # the diagonal of JᵀJ
        for i in range(size):
            for j in range(i + 1):
                sums = graph.total(at_a[i] * at_a[j], at_b[i] * at_b[j])
                self.blocks[:, i, j] = self.blocks[:, j, i] = sums

    def gather(self, values: Floats) -> Floats:
        """Jᵀ values."""
        ends = zip(self.at_a * values, self.at_b * values, strict=True)
        return np.array([self.graph.total(at_a, at_b) for at_a, at_b in ends])

    def change(self, step: Floats) -> Floats:
        """J step."""
        at_a = np.einsum("ik,ik->k", self.at_a, step.take(self.graph.a, axis=1))
        change: Floats = at_a + np.einsum("ik,ik->k", self.at_b, step.take(self.graph.b, axis=1))
        return change

    def solve(self, right: Floats, tolerance: float = 1e-6) -> Floats:
        if not self._coupled:
            return self._solve_blocks(right)
        small = right.size <= DENSE_SOLVE
        tries = right.size // 20 if small else 12 if self.factor else 30
        if not small or (tries > 5 and tolerance > 0.01):
            step = self._conjugate_gradients(right, tolerance, tries)
            if step is not None:
                return step
        if small:
            return np.asarray(np.linalg.solve(self._dense, right.ravel()), float).reshape(
                right.shape
            )
        self.factor = self._factorize()
        return self.factor(right)

    def eliminate(self, columns: Floats) -> tuple[Floats, Floats]:
        """For g unknowns shared by all links, whose derivatives are `columns` (g, k).

        Gives the step (g, m, n) by which the nodes would mimic each, and the information (g, g)
        that the links still hold on them.
        """
        mimics = np.array([self.solve(self.gather(column), 1e-4) for column in columns])
        rest = columns - np.array([self.change(mimic) for mimic in mimics])
        return mimics, rest @ columns.T

    def covariance(self, gauge: Floats | None = None, among: Flags | None = None) -> Floats:
        """(n, m, m), the diagonal blocks of the inverse.

        The motions in `gauge` (m, n, g), as fitted `among` some nodes, count as no error.
        Past DENSE_INVERSE unknowns it is sampled, and standard deviations are good to 5%.
        """
        if not self._coupled:
            return self.inverse_blocks
        shape = self.precision.shape
        if self.precision.size <= DENSE_INVERSE:
            root = np.linalg.inv(np.linalg.cholesky(self._dense)).T
        else:
            draw = np.random.default_rng(0).standard_normal
            pulls = (
                self.gather(draw(len(self.graph.a))) + np.sqrt(self.precision) * draw(shape)
                for _ in range(COVARIANCE_DRAWS)
            )
            root = np.stack([self.solve(pull).ravel() for pull in pulls], axis=1)
            root /= np.sqrt(COVARIANCE_DRAWS)
        if gauge is not None and among is not None:
            motions = (gauge * among[:, None]).reshape(len(root), -1)
            root -= motions @ (np.linalg.pinv(motions) @ root)
        by_node = root.reshape(*shape, -1).transpose(1, 0, 2)
        covariance: Floats = by_node @ by_node.transpose(0, 2, 1)
        return covariance

    @cached_property
    def _coupled(self) -> bool:
        """False for tags among fixed anchors, where each node is a problem of its own."""
        return bool((self.at_a.any(axis=0) & self.at_b.any(axis=0)).any())

    @cached_property
    def _diagonal(self) -> Floats:
        return self.blocks + self.precision.T[:, :, None] * np.eye(len(self.precision))

    @cached_property
    def inverse_blocks(self) -> Floats:
        return np.asarray(np.linalg.inv(self._diagonal), float)

    def _solve_blocks(self, right: Floats) -> Floats:
        step: Floats = np.einsum("nij,jn->in", self.inverse_blocks, right)
        return step

    def _half(self) -> tuple[Floats, Indices, Indices]:
        """Values, rows and columns of a matrix that, added to its transpose, is this one."""
        nodes = np.arange(self.graph.nodes)
        shifts = np.arange(len(self.precision))[:, None] * len(nodes)
        values = [self.at_a[:, None] * self.at_b, self._diagonal.transpose(1, 2, 0) / 2]
        rows = shifts + np.concatenate([self.graph.a, nodes])
        columns = shifts + np.concatenate([self.graph.b, nodes])
        return np.concatenate(values, axis=2), rows[:, None], columns[None]

    @cached_property
    def _dense(self) -> Floats:
        values, rows, columns = self._half()
        size = self.precision.size
        half = np.bincount((rows * size + columns).ravel(), values.ravel(), size * size)
        return np.asarray(half.reshape(size, size) + half.reshape(size, size).T, float)

    def _factorize(self) -> Inverse:
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        self.factor = None  # frees the old one first
        values, rows, columns = np.broadcast_arrays(*self._half())
        used = values != 0
        places = rows[used].astype(np.int32), columns[used].astype(np.int32)
        half = csc_array((values[used], places), shape=(self.precision.size,) * 2)
        options = {"SymmetricMode": True}
        factor = splu(half + half.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
        return lambda right: factor.solve(right.ravel()).reshape(right.shape)

    def _conjugate_gradients(self, right: Floats, tolerance: float, tries: int) -> Floats | None:
        precondition = self.factor or self._solve_blocks
        step, rest = np.zeros_like(right), right.copy()
        direction = precondition(rest)
        size = first = np.vdot(rest, direction)
        for _ in range(tries):
            if size <= tolerance**2 * first:
                return step
            image = self.gather(self.change(direction)) + self.precision * direction
            length = size / np.vdot(direction, image)
            step += length * direction
            rest -= length * image
            eased = precondition(rest)
            size, previous = np.vdot(rest, eased), size
            direction = eased + size / previous * direction
        return None
