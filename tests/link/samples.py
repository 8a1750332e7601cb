"""Small updates, for tests of whatever consumes them."""

from msgspec.structs import replace

from fieldfix.runtime.updates import NodeState, Snapshot


def node(position=(1.0, 2.0), **changes):
    state = NodeState("fixed", "solved", position, None, None, 0.1, 0.2, 2.0, "", {}, [])
    return replace(state, **changes)


def snapshot(time=0.0, nodes=None, **changes):
    state = Snapshot(time=time, utc=None, nodes=nodes or {}, links=[], fields={})
    return replace(state, **changes)
