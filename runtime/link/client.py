"""The link's client, for the desktop app, the command line and scripts."""

import logging
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Self, TypeVar

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from fieldfix.runtime.commands import Answer, Command
from fieldfix.runtime.link import wire
from fieldfix.runtime.link.address import DEFAULT_URL, Address, fingerprint
from fieldfix.runtime.link.wire import Call, Reply, Role
from fieldfix.runtime.updates import Update

__all__ = ["LinkClient", "Reply", "gateway_url"]

U = TypeVar("U", bound=Update)

_QUIET = logging.Logger("fieldfix.link", logging.CRITICAL)


def gateway_url(target: str | None) -> str:
    """The URL for what a user typed: an address, a connection string, a site file or nothing."""
    if not target:
        return DEFAULT_URL
    if "://" in target or not (target.lower().endswith(".toml") or Path(target).is_file()):
        return target
    from fieldfix.runtime.link.access import site_url

    return site_url(Path(target))


class LinkClient:
    """A connection to a gateway or a replay. Use it as a context manager.

    `only` names the kinds of update wanted; by default all. Every failure is a ValueError
    (trying again will not help) or an OSError (it may), and no message holds the token.
    """

    role: Role

    def __init__(
        self, url: str, only: Iterable[type[Update]] | None = None, timeout: float = 10
    ) -> None:
        self.address = Address.parse(url)
        if self.address.token and not (self.address.tls or self.address.loopback):
            raise ValueError(
                "a token is never sent unencrypted; the address must start with wss://"
            )
        names = None if only is None else ",".join(kind.__name__ for kind in only) or "none"
        self._path = f"/?only={names}" if names else "/"
        self._timeout = timeout
        self._ids = count(1)
        self._sending = Lock()
        self._held: dict[str | int | None, Update | Reply] = {}  # what came while `ask` waited

    def __enter__(self) -> Self:
        with ExitStack() as stack, self._plain_errors():
            self._connection = stack.enter_context(self._connect(stack.enter_context(self._dial())))
            assert self._connection.response
            roles = self._connection.response.headers.get_all(wire.ROLE_HEADER)
            if self._connection.subprotocol != wire.PROTOCOL:
                raise ValueError(f"{self.address} is not a fieldfix gateway")
            self.role = "operator" if roles == ["operator"] else "viewer"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def close(self) -> None:
        """End the connection from any thread; a waiting `receive` raises ConnectionError."""
        self._connection.close()

    def receive(self, timeout: float | None = None) -> Update | Reply:
        """The next message. Raises TimeoutError if none comes in time, which does no harm."""
        if self._held:
            return self._held.pop(next(iter(self._held)))
        return self._read(timeout)

    def receive_next(self, kind: type[U], timeout: float = 10) -> U:
        """The next update of one kind, passing over other messages."""
        deadline = monotonic() + timeout
        while not isinstance(message := self.receive(deadline - monotonic()), kind):
            pass
        return message

    def send(self, command: Command) -> int:
        """Give the id that the command's Reply will carry. Any thread may call this."""
        with self._sending, self._plain_errors():
            call = Call(next(self._ids), command)
            frame = wire.encode(call)
            limit = wire.MAX_COMMAND if frame.text else wire.MAX_UPLOAD
            if not frame.text and self.role != "operator":
                raise ValueError("an upload needs the operator's token")
            if len(frame.data) > limit:
                raise ValueError(f"that is over the link's limit of {limit >> 20} MiB")
            self._connection.send(frame.payload, text=frame.text)
        return call.id

    def ask(self, command: Command, timeout: float = 60) -> Answer:
        """Wait for the answer; a refusal raises ValueError. Updates are kept for `receive`."""
        call_id, deadline = self.send(command), monotonic() + timeout
        while True:
            message = self._read(deadline - monotonic())
            if isinstance(message, Reply) and message.id == call_id:
                if message.error is not None:
                    raise ValueError(message.error)
                return message.answer
            key = message.id if isinstance(message, Reply) else message.key
            self._held.pop(key, None)
            self._held[key] = message

    def _read(self, timeout: float | None) -> Update | Reply:
        with self._plain_errors():
            return wire.decode_message(self._connection.recv(timeout))

    def _dial(self) -> socket.socket:
        """Connect, and check who answers before the token is sent."""
        address = self.address
        plain = socket.create_connection((address.host, address.port), self._timeout)
        if not address.tls:
            return plain
        if not address.pin:
            return ssl.create_default_context().wrap_socket(plain, server_hostname=address.host)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        secure = context.wrap_socket(plain)
        if fingerprint(secure.getpeercert(binary_form=True) or b"") != address.pin:
            secure.close()
            raise ValueError(
                f"the certificate of {address} is not the one in the connection string;"
                " either it was made anew, or another machine is answering"
            )
        return secure

    def _connect(self, dialled: socket.socket) -> ClientConnection:
        dialled.settimeout(None)
        token = self.address.token
        return connect(
            f"ws://{self.address.authority}{self._path}",  # any TLS is already in the socket
            sock=dialled,
            subprotocols=[wire.PROTOCOL],
            additional_headers={"Authorization": f"Bearer {token}"} if token else None,
            compression=None,
            open_timeout=self._timeout,
            ping_interval=5,
            close_timeout=0.5,
            max_size=wire.MAX_MESSAGE,
            max_queue=4,
            logger=_QUIET,
        )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        address = self.address
        try:
            yield
        except ConnectionClosed as error:
            cause = f": {error.rcvd.reason}" if error.rcvd and error.rcvd.reason else ""
            raise ConnectionError(f"the connection to {address} has ended{cause}") from None
        except InvalidStatus as error:
            line = bytes(error.response.body).decode(errors="replace").partition("\n")[0][:200]
            cause = line if line.isprintable() and line else f"HTTP {error.response.status_code}"
            kind = ConnectionError if error.response.status_code >= 500 else ValueError
            raise kind(f"{address} refused the connection: {cause}") from None
        except WebSocketException:
            hint = (
                "" if address.tls else "; if it uses TLS, give its connection string or site file"
            )
            raise ConnectionError(f"{address} did not answer as a gateway does{hint}") from None
        except ssl.SSLCertVerificationError:
            raise ValueError(
                f"the certificate of {address} is not trusted; give the whole connection string"
            ) from None
        except TimeoutError:
            raise TimeoutError(f"{address} did not answer in time") from None
        except ConnectionRefusedError:
            raise ConnectionRefusedError(f"no gateway is running at {address}") from None
        except OSError as error:
            raise ConnectionError(f"cannot reach {address}: {error.strerror or error}") from None
