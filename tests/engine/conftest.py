import math
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from fieldfix import load_model, plan, save_model
from fieldfix.drivers.readings import Range
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Arrival, Configure, Tick
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.store import Store
from fieldfix.runtime.view import View, snapshot
from tests.rig import ANCHORS


def ranges(tag, position, anchors=ANCHORS):
    return [Range(tag, name, math.dist(position, at)) for name, at in anchors.items()]


def temperature(points, weights):
    x, y = np.transpose(points) / [[20], [15]]
    return 12 + weights @ np.array([np.ones_like(x), x, y * y, np.sin(3 * x) * y])


class Bench:
    """An engine, fed as a gateway would feed it."""

    def __init__(self, **tables):
        self.engine = Engine(Store())
        self.inputs = []
        self.time = 0.0
        self.configure(**tables)

    def apply(self, item):
        self.inputs.append(item)
        self.engine.apply(item)

    def configure(self, change="load", **tables):
        layout = msgspec.convert(tables, Layout)
        files = {path: self.engine.store.borrow(Path(path)) for path in layout.paths}
        self.apply(Configure(self.time, layout, files, change))

    def send(self, *readings, then=0.1, utc=None, skipped=None):
        self.apply(Arrival(self.time, utc, "test", list(readings), skipped))
        self.wait(then)

    def wait(self, seconds):
        self.time += seconds
        while (due := self.engine.due) is not None and due <= self.time:
            self.apply(Tick(due))

    def hold(self, tag, position, seconds=2.0, anchors=ANCHORS):
        for _ in range(round(10 * seconds)):
            self.send(*ranges(tag, position, anchors))

    @property
    def snapshot(self):
        assert not self.events("solver")
        return snapshot(self.engine, [], self.time)

    def node(self, name):
        return self.snapshot.nodes[name]

    def update(self, kind):
        updates = View(self.engine).updates([], self.time)
        return next((update for update in updates if isinstance(update, kind)), None)

    def events(self, *kinds):
        return [event.text for event in self.engine.state.journal.events if event.kind in kinds]


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    """A smooth temperature field over the anchors' rectangle."""
    rng = np.random.default_rng(0)
    coords = np.stack(np.meshgrid(np.arange(21.0), np.arange(16.0)), axis=-1).reshape(-1, 2)
    history = temperature(coords, rng.normal(size=(200, 4))) + rng.normal(0, 0.02, (200, 336))
    path = tmp_path_factory.mktemp("model") / "temperature.npz"
    save_model(plan(history, 6, coords=coords, quantity="temperature", unit="degC"), path)
    return path


@pytest.fixture(scope="session")
def sea_path(model_path):
    """The same field, with each metre a thousandth of a degree."""
    model, path = load_model(model_path), model_path.with_name("sea.npz")
    save_model(replace(model, coords=model.coords / 1000 + (5, 52), geographic=True), path)
    return path
