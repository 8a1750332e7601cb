import dataclasses
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fieldfix
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.models import load_framed, load_model, save_model

VERSION_1 = Path(__file__).with_name("model_v1.npz")


def altered(**changes):
    arrays = dict(np.load(VERSION_1))
    header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
    arrays |= changes | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez("m.npz", **{name: array for name, array in arrays.items() if array is not None})
    return "m.npz"


def test_every_field_of_a_model_comes_back():
    rng = np.random.default_rng(0)
    hours = np.arange(200)
    history = (
        rng.normal(size=(200, 3)) @ rng.normal(size=(3, 12))
        + 5 * np.sin(hours / 24 * 2 * np.pi)[:, None]
    )
    history[:, 4] = np.nan
    coords = rng.uniform(0, 50, (12, 2))
    model = fieldfix.plan(history, 3, coords=coords, times=1e9 + 3600 * hours, unit="degC")
    frame = Frame(False, (10.0, 60.0), 30.0)
    fieldfix.save_model(model, "no suffix", frame)
    loaded, loaded_frame = load_framed(Path("no suffix"))
    np.testing.assert_equal(dataclasses.asdict(loaded), dataclasses.asdict(model))
    assert loaded_frame == frame


def test_a_file_of_version_1_still_gives_its_field():
    """Its field is 10 + a * (1 + x / 10), and its one sensor is at x = 10."""
    model, frame = load_framed(VERSION_1)
    expected = 10 + 1.5 * (1 + model.coords[:, 0] / 10)
    np.testing.assert_allclose(model.reconstruct([13.0]).values, expected, atol=0.01)
    assert (model.quantity, model.unit, frame.origin) == ("temperature", "degC", (10, 60))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 2, "memory": "other"}}, "version 2, which needs a newer fieldfix"),
        ({"header": {"memory": 0}}, "memory"),
        ({"header": {"unit": "\x1b[2J"}}, "unit"),
        ({"modes": None}, "lacks the array 'modes'"),
        ({"mean": np.zeros(5, "f4")}, "'mean' has the shape"),
        ({"mean": np.full(6, np.nan, "f4")}, "no site has a mean"),
        ({"mean": np.full(6, np.inf, "f4")}, "'mean' holds NaN"),
        ({"modes": np.full((6, 1), np.nan, "f4")}, "'modes' holds NaN"),
        ({"modes": np.zeros((6, 5000), "f4")}, "past the limit"),
        ({"residual": -np.ones(6, "f4")}, "'residual' holds NaN, or a number out of range"),
        ({"sites": np.array([6])}, "distinct sites"),
        ({"sites": np.array([1, 1])}, "distinct sites"),
        ({"sites": np.array([0.5])}, "'sites' holds float64"),
        ({"periods": np.array([86_400.0])}, "cycle"),
        ({"coords": np.zeros((6, 3))}, "'coords' has the shape"),
        ({"names": np.array([{}], object)}, "pickled objects"),
    ],
)
def test_a_damaged_model_is_refused(changes, message):
    with pytest.raises(ValueError, match=rf"^m\.npz: .*{message}"):
        load_model(altered(**changes))


def test_a_history_is_no_model():
    np.savez("h.npz", values=np.zeros((3, 3)))
    with pytest.raises(ValueError, match="is not a fieldfix model"):
        load_model("h.npz")


def test_a_small_file_cannot_ask_for_much_memory():
    np.savez_compressed("bomb.npz", modes=np.zeros(2**22, "f4"))
    with pytest.raises(ValueError, match="past the limit"):
        load_model("bomb.npz")
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (2**20, 2**20)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile("claim.npz", "w") as archive:
        archive.writestr("modes.npy", header.getvalue())
    with pytest.raises(ValueError, match="cut short"):
        load_model("claim.npz")


def test_a_model_that_could_not_be_loaded_is_not_saved():
    model = load_model(VERSION_1)
    with pytest.raises(ValueError, match="'modes' holds NaN"):
        save_model(dataclasses.replace(model, modes=model.modes * np.nan), "m.npz")
    assert not Path("m.npz").exists()


@given(st.integers(0, 10**6), st.binary(max_size=4), st.booleans())
def test_any_corruption_is_refused_or_harmless(tmp_path_factory, place, junk, cut):
    data = VERSION_1.read_bytes()
    place %= len(data)
    path = tmp_path_factory.getbasetemp() / "corrupt.npz"
    path.write_bytes(data[:place] + junk + (b"" if cut else data[place + len(junk) :]))
    try:
        model = load_model(path)
    except ValueError:
        return
    np.testing.assert_equal(model.modes, load_model(VERSION_1).modes)
