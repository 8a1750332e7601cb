import time
from threading import Event, Thread

import pytest


@pytest.fixture
def animate(cleanup):
    """Calls `step(now)` on a thread, fifty times a second, until the test ends."""

    def start(step):
        def run():
            while not done.wait(0.02):
                step(time.monotonic())

        done, thread = Event(), Thread(target=run)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(done.set)

    return start
