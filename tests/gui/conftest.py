import math
from itertools import combinations
from threading import Event, Thread

import numpy as np
import pytest
from PySide6.QtCore import QSettings, Qt

from fieldfix.gui.app import application
from fieldfix.gui.window import Window
from tests.gui.hands import Operator
from tests.rig import ANCHORS, serial_source

SIX_ANCHORS = ANCHORS | {"A4": (10.0, -3.0), "A5": (10.0, 18.0)}


@pytest.fixture
def open_window(qapp, qtbot, tmp_path, cleanup):
    """Opens a window whose settings are in the test's folder."""
    application().setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)

    def open_one():
        window = Window(QSettings(str(tmp_path / "desktop.ini"), QSettings.Format.IniFormat))
        qtbot.addWidget(window)
        return Operator(window)

    return open_one


@pytest.fixture
def user(open_window):
    return open_window()


class World:
    """Nodes that range to the anchors and each other. Tests move them and spoil their ranges."""

    def __init__(self):
        self.anchors = dict(SIX_ANCHORS)
        self.tags = {"T1": (5.0, 5.0)}
        self.errors = {}  # metres, by pair of names
        self.extra = []  # other records, sent with each sweep
        self._noise = np.random.default_rng(0)

    def sweep(self):
        tags = dict(self.tags)
        places = self.anchors | tags
        ranges = [
            {"a": a, "b": b, "range": math.dist(places[a], places[b]) + self._error(a, b)}
            for a, b in combinations(places, 2)
            if b in tags
        ]
        return ranges + self.extra

    def _error(self, a, b):
        return self.errors.get((a, b), 0) + self._noise.normal(0, 0.01)


@pytest.fixture
def world():
    return World()


@pytest.fixture
def live(user, world, gateway, device, cleanup):
    """Starts a gateway that hears `world` through a serial port, and connects the window to it."""
    stop = Event()

    def keep_sending():
        while not stop.wait(0.1):
            device.send(*world.sweep())

    def start(*tables):
        running = gateway(serial_source(device), *tables, anchors=world.anchors).start()
        Thread(target=keep_sending, daemon=True).start()
        cleanup.callback(stop.set)
        user.connect(running.url)
        return running

    return start
