"""What viewers and operators ask of a gateway or a replay, and the answers they get."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fieldfix.runtime.layout import MAX_NODES, XY, Name, Point, Positive

Count = Annotated[int, Meta(ge=0, le=MAX_NODES)]
Time = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Query(Struct, tag=True, forbid_unknown_fields=True):
    """Changes nothing, so viewers may ask it too."""


class Action(Struct, tag=True, forbid_unknown_fields=True):
    """Needs an operator."""


class GetFile(Query):
    """A model or picture that the layout refers to; answers with Data."""

    hash: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class GetLog(Query):
    """The first segment of the log that reaches `start`; answers with Data, empty if none does."""

    start: Time
    end: Time


class GetLinkSeries(Query):
    a: Name
    b: Name


class GetSensorSeries(Query):
    node: Name
    quantity: Name


class GetCoverage(Query):
    """The expected position error among these anchors, between two corners."""

    anchors: Annotated[list[Point], Meta(max_length=1_000)]
    lower: XY
    upper: XY
    radio_range: Positive | None = None


class Edit(Action):
    """A JSON merge patch on the layout: tables merge, other values replace, None deletes.

    It cannot set a path. Anchors, zones, nodes, exclusions and the picture's placing change so.
    """

    patch: dict[str, Any]


class Undo(Action):
    """Take back the latest edit, upload or accepted plan."""


class UploadModel(Action):
    quantity: Name
    data: bytes


class UploadBackground(Action):
    data: bytes  # PNG or JPEG


class SolveAfresh(Action):
    pass


class Acknowledge(Action):
    event: int


class Replan(Action):
    """Start a replan; Planning tells how it goes. Keep-out zones always hold."""

    sensors: Count | None = None  # in all; None: as many as are alive
    add: Count = 0
    max_moves: Count | None = None
    stay: list[Name] = []
    spacing: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    radio_range: Positive | None = None  # keep the layout localizable within it
    method: Literal["auto", "rsspin"] = "auto"


class CancelReplan(Action):
    pass


class AcceptPlan(Action):
    pass


class DiscardPlan(Action):
    pass


class UndoPlan(Action):
    """Go back to the targets that held before the latest accepted plan."""


class Play(Action):
    speed: Annotated[float, Meta(ge=0.1, le=100)] = 1.0


class Pause(Action):
    pass


class Step(Action):
    """Pause, one epoch on or back."""

    back: bool = False


class Seek(Action):
    time: Time


Command = (
    GetFile
    | GetLog
    | GetLinkSeries
    | GetSensorSeries
    | GetCoverage
    | Edit
    | Undo
    | UploadModel
    | UploadBackground
    | SolveAfresh
    | Acknowledge
    | Replan
    | CancelReplan
    | AcceptPlan
    | DiscardPlan
    | UndoPlan
    | Play
    | Pause
    | Step
    | Seek
)


class Data(Struct, tag=True):
    data: bytes


class Series(Struct, tag=True):
    """A link's or sensor's recent readings, beside what the fit or the other sensors gave."""

    times: list[float]
    measured: list[float]
    fitted: list[float | None]
    flagged: list[bool]
    unit: str


class Coverage(Struct, tag=True):
    shape: tuple[int, int]  # rows from south to north, and columns
    errors: bytes  # float32 metres; infinite where a tag cannot be placed
    noise: float  # the range noise assumed


Answer = Data | Series | Coverage | None
