import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.drivers.units import QUANTITIES, UNITS, canonical, convert, converts


@pytest.mark.parametrize(
    "spelling", ["°C", "Cel", "degree_C", "degC", "deg C", "degree_Celsius", "Celsius", "C"]
)
def test_spellings_share_a_name(spelling):
    assert canonical(spelling) == "degC"


def test_no_spelling_names_two_units():
    for name, unit in UNITS.items():
        assert {canonical(each) for each in [name, *unit.spellings.split()]} == {name}
    assert all(canonical(unit) == unit for unit in QUANTITIES.values())


@pytest.mark.parametrize("unit", ["NTU", "mS", "Mm", "mPa", "MV"])
def test_unknown_units_are_unchanged(unit):
    assert canonical(unit) == unit
    assert convert(2.0, unit, unit) == 2


@pytest.mark.parametrize(
    ("value", "unit", "to", "expected"),
    [
        (212, "°F", "degC", 100),
        (-40, "degC", "F", -40),
        (300, "degrees_Kelvin", "Cel", 26.85),
        (1, "bar", "hPa", 1000),
        (29.92, "inHg", "mbar", 1013.2076),
        (1200, "MM", "metres", 1.2),
        (1, "ft", "cm", 30.48),
        (50, "mS/cm", "S/m", 5),
        (1, "knots", "km/h", 1.852),
    ],
)
def test_known_values(value, unit, to, expected):
    assert convert(value, unit, to) == pytest.approx(expected)
    assert convert(np.full(3, value), unit, to) == pytest.approx([expected] * 3)


@given(st.sampled_from(list(UNITS)), st.sampled_from(list(UNITS)), st.floats(-1e4, 1e4))
def test_there_and_back(unit, to, value):
    if converts(unit, to):
        assert convert(convert(value, unit, to), to, unit) == pytest.approx(value, abs=1e-9)
    else:
        with pytest.raises(ValueError, match=f"'{unit}' to '{to}'"):
            convert(value, unit, to)
