"""What devices state about the site itself: where its anchors stand, and where on Earth it is."""

from fieldfix.drivers.readings import Position
from fieldfix.runtime.engine.state import State
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.survey import Survey

MAX_ANCHORS = 1_000


def adopt(reading: Position, state: State, survey: Survey, model_frames: list[Frame]) -> bool:
    """Whether it changed the state, which then needs a new survey."""
    if reading.lonlat:
        if state.first_lonlat is None:
            taken = not _bound_to_metres(state, survey, model_frames)
        else:
            taken = _has_moved_away(reading.node, reading.lonlat, state, survey)
        if taken:
            state.first_lonlat = reading.lonlat
        return taken
    if reading.anchor and reading.position and not survey.frame.geographic:
        known = state.heard_anchors.get(reading.node)
        if known != reading.position and (known or len(state.heard_anchors) < MAX_ANCHORS):
            state.heard_anchors[reading.node] = reading.position
            return True
    return False


def _bound_to_metres(state: State, survey: Survey, model_frames: list[Frame]) -> bool:
    """A stray GPS fix must not turn a site geographic once it has worked in metres."""
    if survey.frame.on_earth:
        return False
    reporting = any(member.report for member in state.roster.members.values())
    return reporting or not all(frame.on_earth for frame in model_frames)


def _has_moved_away(device: str, lonlat: tuple[float, float], state: State, survey: Survey) -> bool:
    """Whether the plane should follow a ranging node, since no other is left within its reach."""
    members, frame = state.roster.members, survey.frame
    node = members.get(survey.names.get(device, device))
    if survey.stated or not node or node.index is None or frame.in_plane(lonlat):
        return False
    others = (members[name] for name in state.positions.indexed if name and name != node.name)
    reports = (each.report for each in others if each.report and not each.report.ended(state.time))
    return not any(frame.in_plane(report.position) for report in reports)
