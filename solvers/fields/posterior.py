"""The field conditioned on a set of sensors: the linear algebra that no reading changes."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Singles
from fieldfix.solvers.fields.blocks import blocks, whitener
from fieldfix.solvers.fields.cycle import delayed
from fieldfix.solvers.fields.sensors import Sensors

if TYPE_CHECKING:
    from fieldfix.solvers.fields.model import FieldModel


class Posterior:
    """Covariances among m readings, and between them and the field now.

    `dated` says that the phase of the cycle is known; otherwise its modes vary like the rest.
    A departure from the baseline fades as exp(-age / memory). Nothing here is (site, m) but `gain`.
    """

    def __init__(
        self,
        model: "FieldModel",
        sensors: Sensors,
        dated: bool,
        ages: Floats | None = None,
        accuracy: Floats | None = None,
    ) -> None:
        self.model, self.sensors = model, sensors
        self._circumstances = dated, ages, accuracy
        count = len(sensors.mean)
        self._known = model.cycle_modes if dated else 0
        ages = np.zeros(count) if ages is None else ages
        loadings = sensors.loadings.copy()
        self.cycle = delayed(loadings[:, : model.cycle_modes], model.periods, ages)
        loadings[:, : self._known] = 0

        sites, weights = sensors.stencil
        rows, corners = np.nonzero(weights)
        self._touched, columns = np.unique(sites[rows, corners], return_inverse=True)
        self._shares = np.zeros((count, len(self._touched)))
        self._shares[rows, columns] = weights[rows, corners]
        local = self._shares * model.residual[self._touched]

        lags = ages / model.memory
        fading = np.exp(-lags)[:, None]
        self._with_modes, self._with_residuals = fading * loadings, fading * local
        signal = loadings @ loadings.T + local @ self._shares.T
        noise = np.full(count, model.noise)
        if accuracy is not None:
            noise = np.where(np.isnan(accuracy), noise, accuracy**2)
        noise += sensors.blur + 1e-9 * (signal.diagonal() + model.spread**2)
        self.covariance = signal * np.exp(-np.abs(lags[:, None] - lags)) + np.diag(noise)
        self._residual = sensors.stencil.blend(model.residual) + noise
        self._unforeseen = sensors.stencil.blend(model.unforeseen)

    def noisier(self, extra: float) -> "Posterior":
        """The same, with this much more variance in every reading."""
        sensors = replace(self.sensors, blur=self.sensors.blur + extra)
        return Posterior(self.model, sensors, *self._circumstances)

    def undated(self) -> "Posterior":
        return Posterior(self.model, self.sensors, False, *self._circumstances[1:])

    @cached_property
    def precision(self) -> Floats:
        return np.asarray(np.linalg.inv(self.covariance), float)

    @cached_property
    def natural(self) -> Floats:
        """(m,) std of each reading in the history, before any drift."""
        variance = self.covariance.diagonal() - self.model.drift**2
        return np.asarray(np.sqrt(np.maximum(variance, self._residual)))

    @cached_property
    def leave_one_out(self) -> Floats:
        """(m, m): turns surprises into misses of what the others predict, in stated std."""
        variance = 1 / self.precision.diagonal()
        return self.precision * (variance / self.reading_std(variance))

    def reading_std(self, variance: Floats) -> Floats:
        """The std to state for each reading's prediction, from its variance under the model."""
        # Even a sensor right beside another may differ from it by the residual.
        stated = np.maximum(variance, self._residual) + self._unforeseen
        stated *= self.model.overconfidence
        return np.asarray(
            np.sqrt(np.minimum(stated, self.covariance.diagonal() + self._unforeseen))
        )

    @cached_property
    def gain(self) -> Singles:
        """(m, site): the field's response to each reading, for a layout that is used often."""
        gain: Singles = (self.precision @ self._with_modes).astype(np.float32) @ self.model.modes.T
        gain[:, self._touched] += self.precision @ self._with_residuals
        return gain

    def field(self, pulls: Floats, phases: Floats) -> Singles:
        """(time, site) departures from the mean, for pulls = precision . surprises."""
        amplitudes = pulls @ self._with_modes
        amplitudes[:, : phases.shape[1]] += phases
        field: Singles = amplitudes.astype(np.float32) @ self.model.modes.T
        field[:, self._touched] += pulls @ self._with_residuals
        return field

    def variance(self, used: Flags) -> Floats:
        """(site,) variance of the error, when only the used sensors report."""
        variance = self._least_variance + self.model.unforeseen
        variance[self._touched] -= self.model.unforeseen[self._touched] * self._seen(used)
        if not used.all():
            lost = self.precision[:, ~used]
            variance += self._explained(lost @ whitener(lost[~used]).T)
        return np.maximum(variance, 0)

    def mean_square_errors(self) -> Floats:
        """(m + 1,) error over the whole field with the first 0, 1, ... m of the sensors."""
        model, known, touched = self.model, self._known, self._touched
        white = whitener(self.covariance)
        shared = white @ self._with_modes
        smooth = shared @ model.modes[touched].T
        exact = smooth + white @ self._with_residuals
        drops = np.vecdot(shared @ model.gram, shared)
        drops += (exact**2 - smooth**2) @ model.areas[touched]
        seen = np.minimum(np.cumsum(self._shares**2, axis=0), 1)
        drops = np.cumsum(drops) + seen @ (model.areas * model.unforeseen)[touched]
        blind = model.gram.diagonal()[known:].sum() + model.areas @ model.residual
        return np.asarray(np.maximum(blind + model.areas @ model.unforeseen - np.r_[0, drops], 0))

    @cached_property
    def _least_variance(self) -> Floats:
        modes = self.model.modes[:, self._known :]
        prior = np.einsum("sk,sk->s", modes, modes, dtype=float) + self.model.residual
        return np.asarray(prior - self._explained(whitener(self.covariance).T))

    def _explained(self, mixtures: Floats) -> Floats:
        """(site,) variance explained by uncorrelated unit mixtures (m, k) of the readings."""
        modes, towards = self.model.modes, self._with_modes.T @ mixtures
        explained = np.empty(len(modes))
        for block in blocks(len(modes), max(towards.shape)):
            part = modes[block].astype(float) @ towards
            explained[block] = np.vecdot(part, part)
        part = modes[self._touched] @ towards + self._with_residuals.T @ mixtures
        explained[self._touched] = np.vecdot(part, part)
        return explained

    def _seen(self, used: Flags) -> Floats:
        """How fully each touched site is measured outright, from 0 to 1."""
        return np.asarray(np.minimum((self._shares[used] ** 2).sum(axis=0), 1))
