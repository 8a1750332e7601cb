import numpy as np
import pytest

from benchmarks.networks import lengths
from fieldfix.solvers.localization import fit_offsets
from tests.localization.cases import HALL, all_pairs, first, star


def walk(epochs, tags=1):
    phases = np.arange(epochs)[:, None, None] * [0.021, 0.033] + np.arange(tags)[:, None] * [2, 3]
    return HALL.mean(axis=0) + np.sin(phases) * [9, 7]


def log(rng, track, pairs, offsets):
    """Times, pairs and ranges of a sweep every 0.1 s, with one range in twenty blocked."""
    ranges = np.array([lengths(np.vstack([HALL, tags]), pairs) for tags in track])
    ranges += offsets[pairs].sum(axis=1) + 3 * (rng.random(ranges.shape) < 0.05)
    times = 0.1 * np.arange(len(track)).repeat(len(pairs))
    return times, np.tile(pairs, (len(track), 1)), rng.normal(ranges, 0.05).ravel()


@pytest.mark.parametrize("known_spot", [False, True])
def test_one_tag_shows_the_sums(known_spot, rng):
    offsets = rng.normal(0.2, 0.15, 5)
    track = walk(1).repeat(300, axis=0) if known_spot else walk(600)
    anchors = first(HALL, 4) | ({4: track[0, 0]} if known_spot else {})
    fit = fit_offsets(*log(rng, track, star(4, 1), offsets), anchors=anchors)
    np.testing.assert_allclose(
        fit.offsets[:4] + fit.offsets[4], offsets[:4] + offsets[4], atol=0.02
    )
    assert fit.offsets[:4].mean() == pytest.approx(0, abs=1e-3)
    assert "sum" in fit.convention
    assert fit.rms_after < 0.06 < 0.2 < fit.rms_before


def test_tags_that_range_each_other_show_every_offset(rng):
    offsets = rng.normal(0.2, 0.15, 7)
    pairs = np.vstack([star(4, 3), all_pairs(range(4, 7))])
    fit = fit_offsets(*log(rng, walk(400, 3), pairs, offsets), anchors=first(HALL, 4), nodes=8)
    np.testing.assert_allclose(fit.offsets[:7], offsets, atol=0.04)
    assert np.nanmax(fit.std) < 0.02
    assert list(fit.reasons) == [7]
    assert not fit.convention


def test_one_sweep_of_a_still_network(rng):
    offsets, track = rng.normal(0.2, 0.15, 20), rng.uniform(0, 15, (1, 16, 2))
    fit = fit_offsets(*log(rng, track, all_pairs(range(20)), offsets), anchors=first(HALL, 4))
    assert (np.abs(fit.offsets - offsets) < 4 * fit.std).all()


def test_a_tag_that_stood_at_an_unknown_spot_tells_nothing(rng):
    readings = log(rng, walk(1).repeat(600, axis=0), star(4, 1), rng.normal(0.2, 0.15, 5))
    with pytest.raises(ValueError, match="move a tag"):
        fit_offsets(*readings, anchors=first(HALL, 4))


def test_a_long_log_is_sampled(rng):
    fit = fit_offsets(*log(rng, walk(10_000), star(4, 1), np.full(5, 0.1)), anchors=first(HALL, 4))
    assert np.isnan(fit.after).mean() > 0.5
    assert fit.offsets[4] == pytest.approx(0.2, abs=0.01)
