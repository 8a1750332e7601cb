"""The server's side of one connection: updates out, commands in, and the limits on them."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import monotonic
from urllib.parse import parse_qs

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from fieldfix.runtime.commands import Action, Answer, Command, GetFile, GetLog
from fieldfix.runtime.link import wire
from fieldfix.runtime.link.wire import Call, Frame, Reply, Role

MAX_WAITING = 32  # commands of one viewer that have no reply yet
MAX_RATE = 200  # commands a second


class Request:
    """An authorised command. Answer or refuse it once, from any thread."""

    def __init__(self, call: Call, deliver: Callable[[Frame], None]) -> None:
        self.command: Command = call.command
        self._id = call.id
        self._deliver = deliver

    def answer(self, answer: Answer = None) -> None:
        frame = wire.encode(Reply(self._id, answer))
        if len(frame.data) > wire.MAX_MESSAGE:
            self.refuse(f"the answer is over the limit of {wire.MAX_MESSAGE >> 20} MiB")
        else:
            self._deliver(frame)

    def refuse(self, text: str) -> None:
        self._deliver(wire.encode(Reply(self._id, error=text)))


class Viewer:
    def __init__(
        self, connection: ServerConnection, role: Role, submit: Callable[[Request], None]
    ) -> None:
        assert connection.request
        query = parse_qs(connection.request.path.partition("?")[2])
        self._only = set(query["only"][0].split(",")) if "only" in query else None
        self._connection = connection
        self._role = role
        self._submit = submit
        self._offered: Mapping[str, Frame] = {}
        self._news = asyncio.Event()
        self._replies: set[asyncio.Task[None]] = set()
        self._window = (monotonic(), 0)  # when this second began, and its commands so far

    def offer(self, frames: Mapping[str, Frame]) -> None:
        """Replace what is waiting to go out, so that a slow viewer skips and nothing piles up."""
        self._offered = frames
        self._news.set()

    async def serve(self) -> None:
        sender = asyncio.create_task(self._send_updates())
        try:
            with suppress(ConnectionClosed):
                async for data in self._connection:
                    await self._take(data)
        finally:
            for task in sender, *self._replies:
                task.cancel()

    async def _send_updates(self) -> None:
        sent: dict[str, Frame] = {}
        while await self._news.wait():
            self._news.clear()
            for key, frame in self._offered.items():
                wanted = self._only is None or key.partition("/")[0] in self._only
                if wanted and sent.get(key) is not frame:
                    sent[key] = frame
                    await self._send(frame)

    async def _take(self, data: str | bytes) -> None:
        if self._too_fast():
            await self._connection.close(1008, f"over the limit of {MAX_RATE} commands a second")
            return
        call = wire.decode_call(data)
        if isinstance(call, Reply):
            await self._send(wire.encode(call))
        elif objection := self._objection(call.command):
            await self._send(wire.encode(Reply(call.id, error=objection)))
        else:
            reply = self._start(call)
            if len(data) > wire.MAX_COMMAND or isinstance(call.command, GetFile | GetLog):
                await self._wait_for(reply)  # so a viewer has one bulky thing in memory at a time

    def _too_fast(self) -> bool:
        began, count = self._window
        self._window = (began, count + 1) if monotonic() - began < 1 else (monotonic(), 1)
        return self._window[1] > MAX_RATE

    def _objection(self, command: Command) -> str | None:
        if isinstance(command, Action) and self._role != "operator":
            return "this needs the operator's token; a viewer can only look"
        if len(self._replies) >= MAX_WAITING:
            return f"{MAX_WAITING} commands are already waiting for an answer"
        return None

    def _start(self, call: Call) -> asyncio.Task[None]:
        loop = asyncio.get_running_loop()
        outcome = asyncio.Queue[Frame]()

        def deliver(frame: Frame) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(outcome.put_nowait, frame)

        async def reply() -> None:
            await self._send(await outcome.get())

        task = asyncio.create_task(reply())
        self._replies.add(task)
        task.add_done_callback(self._replies.discard)
        self._submit(Request(call, deliver))
        return task

    async def _wait_for(self, reply: asyncio.Task[None]) -> None:
        closed = asyncio.create_task(self._connection.wait_closed())
        await asyncio.wait([reply, closed], return_when=asyncio.FIRST_COMPLETED)
        closed.cancel()

    async def _send(self, frame: Frame) -> None:
        with suppress(ConnectionClosed):
            await self._connection.send(frame.payload, text=frame.text)
