"""The experiments of the ER-GoDEC paper, with fieldfix's default beside the published methods.

    python -m benchmarks.paper_godec [--draws N] [--sdp] [EXPERIMENT...]

Prints tables and redraws docs/images/godec-*.png. The paper averages 100 draws; so does
`--draws 100`, in some hours. SDP takes a second a solve, so without `--sdp` it is only in the maps.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse

import numpy as np
from matplotlib.figure import Figure

from benchmarks.godec_peers import METHODS, SCHEDULES, decompose, graph_of, positions
from benchmarks.measure import IMAGES, table, timed
from benchmarks.networks import aligned, box, lengths, measure, rmse
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.rigidity import localizable

SETUP = {"missing": 0.5, "outliers": 0.2}
MOBILE = {"missing": 0.3, "outliers": 0.1}


def draw(count, nodes=100, **conditions):
    rng = np.random.default_rng(0)
    return [measure(rng, box(rng, nodes), **conditions) for _ in range(count)]


def is_localizable(sample):
    return localizable(graph_of(sample), Survey.of(len(sample.points), 2))


def panels(rows, columns):
    figure = Figure(figsize=(4.4 * columns, 3.4 * rows), layout="constrained")
    return figure, np.ravel(figure.subplots(rows, columns))


def save(figure, name):
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / f"godec-{name}.png", dpi=80)


def show(axes, title, label, values, curves, unit="RMSE"):
    """One table and one panel of named curves over `values`."""
    print(f"{title}: {unit}\n")
    table([label, *curves], zip(values, *curves.values(), strict=True))
    for name, curve in curves.items():
        colour = f"C{list(METHODS).index(name)}" if name in METHODS else "black"
        axes.plot(values, curve, "o-", label=name, color=colour, markersize=3)
    axes.set(title=title, xlabel=label.replace("_", " "), ylabel=unit, yscale="log")
    if axes is axes.figure.axes[0]:
        axes.legend(fontsize=7)


def sweep(axes, title, varied, values, draws, methods, **fixed):
    """As in the paper, draws whose graph is not localizable are left out."""
    curves = {name: [] for name in methods}
    for value in values:
        samples = list(filter(is_localizable, draw(draws, **fixed, **{varied: value})))
        for name, method in methods.items():
            errors = [rmse(method(it), it.points) for it in samples]
            curves[name].append(np.mean(errors) if errors else np.nan)
    show(axes, title, varied, values, curves)


def setup(draws, methods):
    """Figures 5 and 6: the threshold and the iteration schemes."""
    figure, (left, right) = panels(1, 2)
    samples, thresholds = draw(draws, **SETUP), [10, 25, 50, 100, 150, 400]

    def error(threshold):
        return np.mean([rmse(positions(decompose(it, threshold)), it.points) for it in samples])

    curves = {"fixed λ": [error(it) for it in thresholds], "ER-GoDEC": [error(None)] * 6}
    show(left, "Threshold", "λ", thresholds, curves)
    left.set_xscale("log")
    rows = []
    for name, schedule in SCHEDULES.items():
        runs = [timed(decompose, it, threshold=50, projections=schedule) for it in samples]
        errors = [
            rmse(positions(run), it.points) for (run, _), it in zip(runs, samples, strict=True)
        ]
        rows.append(
            [
                name,
                np.mean(errors),
                *np.mean([(run.iterations, took) for run, took in runs], axis=0),
            ]
        )
        right.plot(runs[0][0].history, label=name, linewidth=1, zorder=-len(rows))
    table(["Scheme, λ = 50", "RMSE", "Passes", "Seconds"], rows)
    right.set(title="Iteration schemes, λ = 50", xlabel="pass", ylabel="residual", yscale="log")
    right.legend(fontsize=7)
    save(figure, "setup")


def errors(draws, methods):
    """Figures 7, 8 and 10, and the limited radio range that the paper does not try."""
    figure, axes = panels(3, 2)
    gaps, shares = [0.0, 0.5, 0.7, 0.8, 0.9], [0.05, 0.2, 0.3, 0.4, 0.5]
    sweep(axes[0], "Noise", "noise", [0.2, 0.6, 1.0, 2.0], draws, methods)
    sweep(
        axes[1],
        "Radio range, 20% outliers",
        "radio_range",
        [35, 50, 70],
        draws,
        methods,
        outliers=0.2,
    )
    sweep(axes[2], "No outliers", "missing", gaps, draws, methods)
    sweep(axes[3], "30% outliers", "missing", gaps[:-1], draws, methods, outliers=0.3)
    sweep(axes[4], "All pairs", "outliers", shares, draws, methods)
    sweep(axes[5], "60% missing", "outliers", shares, draws, methods, missing=0.6)
    save(figure, "errors")


def maps(draws, methods):
    """Figures 9 and 11: single runs, and their distances against the true ones."""
    every_pair = np.column_stack(np.triu_indices(100, 1))[::10]
    for percent in 10, 30:
        sample, (figure, axes) = draw(1, missing=0.6, outliers=percent / 100)[0], panels(2, 4)
        figure.set_size_inches(12, 6)
        rows = []
        for index, (name, method) in enumerate(METHODS.items()):
            found = aligned(method(sample), sample.points)
            rows.append([name, rmse(found, sample.points)])
            axes[index].plot(
                *np.stack([sample.points.T, found.T], axis=1), color="grey", linewidth=0.6
            )
            axes[index].plot(*sample.points.T, "go", fillstyle="none", markersize=4)
            axes[index].plot(*found.T, "r.", markersize=3)
            axes[index].set(title=f"{name}: {rows[-1][1]:.2f}", xlim=(-60, 60), ylim=(-60, 60))
            distances = lengths(sample.points, every_pair), lengths(found, every_pair)
            axes[6].plot(*distances, ".", markersize=2, label=name, zorder=-index)
        axes[6].set(xlabel="true distance", ylabel="fitted distance")
        axes[7].legend(*axes[6].get_legend_handles_labels(), loc="center left", markerscale=5)
        axes[7].axis("off")
        table([f"60% missing, {percent}% outliers", "RMSE"], rows)
        save(figure, f"maps-{percent}")


def rigidity(draws, methods):
    """Section 5.3: how often the localizability test fails."""
    shares = [0.7, 0.8, 0.85, 0.9, 0.95]
    failures = [sum(not is_localizable(it) for it in draw(100, missing=share)) for share in shares]
    table(["Missing", "Not localizable, of 100"], zip(shares, failures, strict=True))


def time(draws, methods):
    """Figures 12 and 13: time against size, and what IER-GoDEC saves."""
    figure, (left, right) = panels(1, 2)
    sizes = [25, 50, 100, 200, 400]
    curves = {
        name: [
            np.median([timed(method, it)[1] for it in draw(draws, size, **MOBILE)])
            if name != "SDP" or size <= 100
            else np.nan
            for size in sizes
        ]
        for name, method in methods.items()
    }
    show(left, "Time", "nodes", sizes, curves, unit="seconds")
    counts = [1, 5, 20, 50, 100]
    saved, ratios = np.mean(
        [[warm_start(it, count) for count in counts] for it in draw(draws, **MOBILE)], axis=0
    ).T
    table(
        ["Moving nodes", "Passes saved, %", "RMSE, warm over cold"],
        zip(counts, saved, ratios, strict=True),
    )
    right.plot(counts, saved, "o-")
    right.set(title="IER-GoDEC", xlabel="moving nodes", ylabel="passes saved, %", ylim=(0, 100))
    save(figure, "time")


def warm_start(sample, moving):
    """Move some nodes by one unit, while each link keeps its error."""
    headings = np.random.default_rng(moving).uniform(0, 2 * np.pi, moving)
    points = sample.points.copy()
    points[:moving] += np.column_stack([np.cos(headings), np.sin(headings)])
    growth = (lengths(points, sample.pairs) - lengths(sample.points, sample.pairs)) * ~sample.bad
    later = sample._replace(points=points, ranges=np.abs(sample.ranges + growth))
    cold, warm = decompose(later), decompose(later, warm=decompose(sample))
    ratio = rmse(positions(warm), points) / rmse(positions(cold), points)
    return 100 * (1 - warm.iterations / cold.iterations), ratio


EXPERIMENTS = {it.__name__: it for it in (setup, errors, maps, rigidity, time)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", help=", ".join(EXPERIMENTS))
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--sdp", action="store_true")
    options = parser.parse_args()
    chosen = {name: it for name, it in METHODS.items() if options.sdp or name != "SDP"}
    for experiment in options.experiments or EXPERIMENTS:
        EXPERIMENTS[experiment](options.draws, chosen)
