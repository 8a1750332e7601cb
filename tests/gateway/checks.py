"""What many gateway tests ask."""

from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Tick
from fieldfix.runtime.replay import logged
from fieldfix.runtime.store import Store
from fieldfix.runtime.view import snapshot
from tests.rig import eventually, sweep


def numbered(numbers, tag="T", **more):
    """Ranges whose length is their number, with an id if `boot` is given."""
    return [{"a": tag, "b": "A0", "range": n, "seq": n, **more} for n in numbers]


def logged_numbers(gateway, tag="T"):
    return [
        int(reading.range) for reading in gateway.readings() if getattr(reading, "a", None) == tag
    ]


def books(gateway, index=0):
    """A source's state. Its counts must balance whenever they are looked at."""
    s = gateway.snapshot().sources[index]
    assert s.received == s.logged + s.duplicate + s.rejected + s.dropped + s.queued
    return s


def told(gateway, kind, words):
    """The event of this kind with these words, once it has come."""
    return eventually(lambda: [each for each in gateway.events(kind) if words in each.text])[-1]


def locates(gateway, send, tag, position=(4.0, 6.0)):
    """Send a tag's ranges until the gateway shows it in the right place."""

    def found():
        send(*sweep(tag, position))
        shown = gateway.position(tag)
        return shown and abs(complex(*shown) - complex(*position)) < 0.05

    return eventually(found)


def replayed(folder):
    """A snapshot after each tick of the log, by an engine that heeds only its first checkpoint."""
    engine = Engine(Store(folder), defer=True)
    for item in logged(engine, folder):
        engine.apply(item)
        if isinstance(item, Tick):
            yield snapshot(engine, [], item.time)


def positions(shown):
    return {name: node.position for name, node in shown.nodes.items()}
