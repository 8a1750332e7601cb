"""Messages as they travel: JSON text, or binary MessagePack where they carry bytes."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from websockets.typing import Subprotocol

from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.runtime.commands import Answer, Command, Coverage, Data, UploadBackground, UploadModel
from fieldfix.runtime.updates import FieldMap, Grid, Trails, Update

PROTOCOL = Subprotocol("fieldfix.v1")
ROLE_HEADER = "Fieldfix-Role"

MAX_COMMAND = 2**20
MAX_UPLOAD = 64 * 2**20
MAX_MESSAGE = 256 * 2**20  # to a viewer
FRAGMENT = 2**18  # pings pass between fragments, so a long transfer is not taken for a dead peer

Role = Literal["viewer", "operator"]
Id = Annotated[int, Meta(ge=0, le=2**53)]


class Call(Struct, forbid_unknown_fields=True):
    id: Id
    command: Command


class Reply(Struct, tag=True, omit_defaults=True):
    id: int | None  # None: the call's id could not be read
    answer: Answer = None
    error: str | None = None  # why the command was refused


class _Upload(Struct, forbid_unknown_fields=True):
    id: Id
    command: UploadModel | UploadBackground


class _AnyCall(Struct):
    id: Id


class Frame(Struct, frozen=True):
    data: bytes
    text: bool

    @property
    def payload(self) -> bytes | list[memoryview]:
        if len(self.data) <= FRAGMENT:
            return self.data
        whole = memoryview(self.data)
        return [whole[start : start + FRAGMENT] for start in range(0, len(whole), FRAGMENT)]


_BINARY = (Trails, Grid, FieldMap, Data, Coverage, UploadModel, UploadBackground)
_JSON: "msgspec.json.Decoder[Update | Reply]" = msgspec.json.Decoder(Update | Reply)
_MSGPACK: "msgspec.msgpack.Decoder[Update | Reply]" = msgspec.msgpack.Decoder(Update | Reply)


def encode(message: Update | Call | Reply) -> Frame:
    content: object = message
    if isinstance(message, Call):
        content = message.command
    elif isinstance(message, Reply):
        content = message.answer
    if isinstance(content, _BINARY):
        return Frame(msgspec.msgpack.encode(message), text=False)
    return Frame(msgspec.json.encode(message), text=True)


def decode_message(data: str | bytes) -> Update | Reply:
    """What a viewer receives."""
    try:
        return _JSON.decode(data) if isinstance(data, str) else _MSGPACK.decode(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the gateway sent a message that cannot be read: {error}") from None


def decode_call(data: str | bytes) -> Call | Reply:
    """What the server receives: a call, or the reply that says why it is none."""
    try:
        if isinstance(data, bytes):
            upload = msgspec.msgpack.decode(data, type=_Upload)
            return Call(upload.id, upload.command)
        if len(data) > MAX_COMMAND:
            raise ValueError(f"it is over the limit of {MAX_COMMAND >> 20} MiB")
        return msgspec.json.decode(shallow(data.encode()), type=Call)
    except (ValueError, RecursionError) as error:
        return Reply(_call_id(data), error=f"not a valid command: {error!s:.300}")


def _call_id(data: str | bytes) -> int | None:
    try:
        if isinstance(data, bytes):
            return msgspec.msgpack.decode(data, type=_AnyCall).id
        return msgspec.json.decode(data, type=_AnyCall).id
    except (ValueError, RecursionError):
        return None
