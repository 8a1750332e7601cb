import pytest

from fieldfix.solvers.fields import plan
from tests.fields.sea import COORDS, Sea


@pytest.fixture(scope="session")
def sea():
    return Sea()


@pytest.fixture(scope="session")
def model(sea):
    times = sea.times[: sea.split]
    return plan(sea.past, 16, coords=COORDS, times=times, quantity="temperature", unit="degC")
