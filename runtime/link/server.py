"""The link's server. It runs on a thread of its own, and never makes its owner wait."""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from threading import Thread
from typing import Any, Self

from websockets import http11
from websockets.asyncio.server import ServerConnection, serve

from fieldfix.runtime.link import wire
from fieldfix.runtime.link.access import Access
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.link.viewer import Request, Viewer
from fieldfix.runtime.link.wire import Frame, Role
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import Update

__all__ = ["LinkServer", "Request"]

MAX_VIEWERS = 32
MAX_SOCKETS = 96  # also those that have not yet shown a token
MAX_REQUESTS = 256  # that the owner has not yet taken

# The library logs a traceback for each port scan and, when debugging, the token's header.
_QUIET = logging.Logger("fieldfix.link", logging.CRITICAL)


class LinkServer:
    """Serves the latest updates, and gathers commands. Use it as a context manager.

    `wake` is called, on the server's thread, for each new viewer or request. A new viewer gets
    nothing until the next `publish`, so it never sees a stale snapshot.
    """

    def __init__(self, settings: Server, folder: Path, wake: Callable[[], None]) -> None:
        self._access = Access(settings, folder)
        self._wake = wake
        self._updates: dict[str, Update] = {}
        self._frames: dict[str, Frame] = {}
        self._viewers: set[Viewer] = set()
        self._requests: deque[Request] = deque()
        self.url = str(self._access.address)  # holds no token

    def __enter__(self) -> Self:
        listener = _listen(self._access.address)
        self.url = str(replace(self._access.address, port=listener.getsockname()[1]))
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = Thread(target=self._run, args=[listener], name="link", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    @property
    def viewers(self) -> int:
        return len(self._viewers)

    def publish(self, updates: Iterable[Update]) -> None:
        """Keep the latest update of each key. One that is the same object is not sent again."""
        viewers = list(self._viewers)
        for update in updates:
            if self._updates.get(update.key) is not update:
                self._frames[update.key] = wire.encode(update)
                self._updates[update.key] = update
        frames = dict(self._frames)
        for viewer in viewers:
            self._loop.call_soon_threadsafe(viewer.offer, frames)

    def requests(self) -> list[Request]:
        """Take the commands that are waiting. Each must be answered or refused."""
        return [self._requests.popleft() for _ in range(len(self._requests))]

    def _run(self, listener: "_Listener") -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: "_Listener") -> None:
        server = await serve(
            self._attend,
            sock=listener,
            ssl=self._access.tls,
            subprotocols=[wire.PROTOCOL],
            process_request=self._admit,
            process_response=self._state_role,
            server_header=None,
            compression=None,
            open_timeout=5,
            close_timeout=1,
            max_size=wire.MAX_COMMAND,
            max_queue=2,
            logger=_QUIET,
        )
        await self._stop.wait()
        server.close()
        with suppress(TimeoutError):  # a stalled viewer must not hold up the exit
            await asyncio.wait_for(server.wait_closed(), 1)
        listener.drop_connections()

    def _role(self, request: http11.Request) -> Role | None:
        return self._access.role(",".join(request.headers.get_all("Authorization")))

    def _admit(
        self, connection: ServerConnection, request: http11.Request
    ) -> http11.Response | None:
        offered = ",".join(request.headers.get_all("Sec-WebSocket-Protocol"))
        if "Origin" in request.headers:
            return connection.respond(HTTPStatus.FORBIDDEN, "web pages may not connect\n")
        if not (role := self._role(request)):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong\n")
        if wire.PROTOCOL not in map(str.strip, offered.split(",")):
            cause = f"it speaks {wire.PROTOCOL}; use matching versions of fieldfix\n"
            return connection.respond(HTTPStatus.BAD_REQUEST, cause)
        if self.viewers >= MAX_VIEWERS:
            cause = f"it already has {MAX_VIEWERS} viewers\n"
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        if role == "operator":
            connection.protocol.max_message_size = wire.MAX_UPLOAD
        return None

    def _state_role(
        self, connection: ServerConnection, request: http11.Request, response: http11.Response
    ) -> None:
        if role := self._role(request):
            response.headers[wire.ROLE_HEADER] = role

    async def _attend(self, connection: ServerConnection) -> None:
        assert connection.request
        viewer = Viewer(connection, self._role(connection.request) or "viewer", self._submit)
        self._viewers.add(viewer)
        try:
            self._wake()
            await viewer.serve()
        finally:
            self._viewers.remove(viewer)

    def _submit(self, request: Request) -> None:
        if len(self._requests) >= MAX_REQUESTS:
            request.refuse("the gateway is too busy; try again")
        else:
            self._requests.append(request)
            self._wake()


class _Listener(socket.socket):
    """Holds few connections, so that strangers cannot use up the descriptors the log needs."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self._accepted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        connection, peer = super().accept()
        self._accepted = [each for each in self._accepted if each.fileno() >= 0]
        if len(self._accepted) >= MAX_SOCKETS:
            connection.close()
            raise ConnectionAbortedError
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._accepted.append(connection)
        return connection, peer

    def drop_connections(self) -> None:
        for connection in self._accepted:
            connection.close()


def _listen(address: Address) -> _Listener:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        bound = socket.create_server(
            (address.host, address.port), family=family, dualstack_ipv6=address.host == "::"
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(f"cannot listen on {address.authority} (server.listen): {cause}") from None
    return _Listener(bound)
