"""The experiments of the RSSPIN paper, with our default beside it. Plots go to docs/images.

With no argument, it sweeps alpha and beta on the paper's rank-5 matrix. Given NAME and a history
that `fieldfix plan` reads, it runs the paper's experiments on measured data instead.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.field_peers import PEERS, error_1, error_2
from benchmarks.measure import IMAGES, table, timed
from fieldfix import plan
from fieldfix.drivers.files.series.base import Selection
from fieldfix.runtime.history import read_history
from fieldfix.solvers.fields.rsspin import rsspin

SENSORS = 10
GAPS = (0.0, 0.2, 0.4)
DRAWS = 15  # of each comparison method; the median counts
TEST_STEPS = 24
METHODS = ["Default", "RSSPIN", *PEERS]


def damaged(history, gaps, snr_db=np.inf):
    rng = np.random.default_rng(0)
    noise = np.sqrt(np.mean(history**2)) * 10 ** (-snr_db / 20)
    return np.where(rng.random(history.shape) < gaps, np.nan, rng.normal(history, noise))


def save(figure, name):
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / f"rsspin-{name}.png", dpi=75)


def parameters():
    rng = np.random.default_rng(1)
    past, future = np.split(rng.normal(size=(100, 5)) @ rng.normal(size=(5, 200)), 2, axis=1)
    history = damaged(past, 0.2, 60)

    def outcome(**options):
        fit, seconds = timed(rsspin, history, 5, iterations=500, **options)
        estimate = fit.reconstruction @ (fit.selection @ future)
        return error_2(estimate, future), len(fit.objectives), seconds

    alphas, betas = [1e-2, 1, 1e2, 1e4, 1e6], [1e-32, 1e-4, 1e-2, 1, 1e2]
    grid = np.array([[outcome(alpha=a, beta=b, gamma=1e-5) for b in betas] for a in alphas])
    rows = [
        [f"{alpha:g}", *(f"{error:.2g} ({steps:.0f})" for error, steps, _ in row)]
        for alpha, row in zip(alphas, grid, strict=True)
    ]
    table(["alpha", *(f"beta {beta:g}" for beta in betas)], rows)
    table(["Parameters", "Error", "Iterations", "Seconds"], [["from the data", *outcome()]])

    figure = Figure((10, 3.6), layout="constrained")
    for axes, layer, label in zip(figure.subplots(1, 2), (0, 2), ("Error", "Seconds"), strict=True):
        axes.loglog(alphas, grid[:, :, layer], "o-", label=[f"beta {beta:g}" for beta in betas])
        axes.set(xlabel="alpha", ylabel=label)
    axes.legend()
    save(figure, "parameters")


class Study:
    """The first 60% of a history trains, and some steps spread over the rest test."""

    def __init__(self, name, paths):
        history = read_history(paths, Selection())
        complete = np.isfinite(history.values).all(axis=0)
        values = history.values[:, complete].astype(float)
        self.name, self.coords = name, history.coords[complete]
        self.past, future = np.split(values, [int(0.6 * len(values))])
        self.future = future[np.unique(np.linspace(0, len(future) - 1, TEST_STEPS, dtype=int))]
        self.sizes = sorted({min(50, len(self.past)), len(self.past) // 2, len(self.past)})

    def convergence(self):
        figure = Figure((10, 6), layout="constrained")
        settings = [(size, 0) for size in self.sizes], [(self.sizes[0], gaps) for gaps in GAPS]
        for (left, right), runs in zip(figure.subplots(2, 2), settings, strict=True):
            for size, gaps in runs:
                history = damaged(self.past[-size:], gaps)
                anomalies = (history - np.nanmean(history, axis=0)).T
                fit = rsspin(anomalies, SENSORS, alpha=size, beta=2, gamma=0.25)
                left.semilogy(fit.objectives, label=f"{size} samples, {gaps:.0%} gaps")
                right.plot(fit.misfits)
            left.set(xlabel="Iteration", ylabel="Objective")
            right.set(xlabel="Iteration", ylabel="Weighted RMS residual")
            left.legend()
        save(figure, f"{self.name}-convergence")

    def errors(self, history):
        """(measure, method) errors. The comparison methods get each site's mean in its gaps."""
        truth, mean, rng = self.future, self.past.mean(axis=0), np.random.default_rng(0)

        def both(estimate):
            return error_1(estimate, truth, mean), error_2(estimate, truth)

        models = [plan(history, SENSORS, method) for method in ("auto", "rsspin")]
        errors = [both(model.reconstruct(truth[:, model.sites]).values) for model in models]
        filled = np.where(np.isnan(history), np.nanmean(history, axis=0), history).T
        for peer in PEERS.values():
            draws = (peer(filled, SENSORS, rng) for _ in range(DRAWS))
            errors.append(np.median([both(rebuild(truth.T[s]).T) for s, rebuild in draws], axis=0))
        return np.transpose(errors)

    def comparison(self):
        few, most = self.sizes[0], self.sizes[-1]
        settings = [(size, gaps, np.inf) for size in (few, most) for gaps in GAPS]
        settings += [(size, 0.2, 60) for size in self.sizes]
        errors = np.array([self.errors(damaged(self.past[-n:], *rest)) for n, *rest in settings])
        labels = [(n, f"{gaps:.0%}", "none" if snr > 60 else "60 dB") for n, gaps, snr in settings]
        for measure in (0, 1):
            rows = ([*label, *row[measure]] for label, row in zip(labels, errors, strict=True))
            table([f"Error {measure + 1}: samples", "Gaps", "Noise", *METHODS], rows)

        figure = Figure((12, 6), layout="constrained")
        panels = [
            (GAPS, errors[:3], f"Share of gaps, {few} samples"),
            (GAPS, errors[3:6], f"Share of gaps, {most} samples"),
            (self.sizes, errors[6:], "Samples, with 20% gaps and noise"),
        ]
        for measure, row in enumerate(figure.subplots(2, 3, sharey="row")):
            for axes, (x, part, label) in zip(row, panels, strict=True):
                axes.plot(x, part[:, measure], "o-", label=METHODS)
                axes.set(xlabel=label, ylabel=f"Error {measure + 1}")
        axes.legend(ncols=2)
        save(figure, f"{self.name}-errors")

    def maps(self):
        figure = Figure((11, 8), layout="constrained")
        truth, few, most = self.future[0], self.sizes[0], self.sizes[-1]
        panels = [("Truth", truth, [])]
        for method, size, gaps in [
            ("auto", most, 0),
            ("rsspin", few, 0),
            *(("rsspin", most, gaps) for gaps in GAPS),
        ]:
            model = plan(damaged(self.past[-size:], gaps), SENSORS, method)
            name = METHODS[method == "rsspin"]
            values = model.reconstruct(truth[model.sites]).values
            panels.append((f"{name}, {size} samples, {gaps:.0%} gaps", values, model.sites))
        (xs, columns), (ys, rows) = (np.unique(c, return_inverse=True) for c in self.coords.T)
        low, high = np.quantile(truth, [0.02, 0.98])
        for axes, (title, values, sites) in zip(figure.subplots(3, 2).flat, panels, strict=True):
            image = np.full((len(ys), len(xs)), np.nan)
            image[rows, columns] = values
            mesh = axes.pcolormesh(xs, ys, image, vmin=low, vmax=high, cmap="RdYlBu_r")
            axes.plot(*self.coords[sites].T, "ko", markeredgecolor="white")
            axes.set_title(title)
        figure.colorbar(mesh, ax=figure.axes, shrink=0.6)
        save(figure, f"{self.name}-maps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", help="names the plots, such as sst")
    parser.add_argument("history", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.history:
        study = Study(arguments.name, arguments.history)
        study.convergence()
        study.comparison()
        study.maps()
    elif arguments.name:
        parser.error("give a name and then the files of the history")
    else:
        parameters()
