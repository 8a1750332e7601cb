"""The link, on threads of its own: it reconnects, and passes on only the latest of each update."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from fieldfix.runtime.commands import Command
from fieldfix.runtime.link.client import LinkClient, Reply
from fieldfix.runtime.updates import Update

RETRY_SECONDS = 0.5

OnReply = Callable[[Reply], None]


class Online(NamedTuple):
    role: str


class Offline(NamedTuple):
    cause: str
    retrying: bool


class Replied(NamedTuple):
    reply: Reply
    handler: OnReply


News = Update | Online | Offline | Replied


class Connection(QObject):
    arrived = Signal()  # there is news to take

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._client: LinkClient | None = None
        self._closed = Event()
        self._news: dict[object, News] = {}
        self._news_lock = Lock()
        self._handlers: dict[int | None, OnReply] = {}
        self._handlers_lock = Lock()
        self._sender = ThreadPoolExecutor(1)  # keeps commands in order

    def start(self) -> None:
        Thread(target=self._keep_connected, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if client := self._client:
            self._sender.submit(client.close)
        self._sender.shutdown(wait=False)

    def take(self) -> list[News]:
        with self._news_lock:
            news, self._news = self._news, {}
        return list(news.values())

    def send(self, command: Command, handler: OnReply) -> None:
        """The handler always gets a reply, if only to say that the connection has gone."""
        self._sender.submit(self._send, command, handler)

    def _send(self, command: Command, handler: OnReply) -> None:
        with self._handlers_lock:
            try:
                if not self._client:
                    raise ConnectionError("there is no connection to the gateway")
                self._handlers[self._client.send(command)] = handler
            except (ValueError, OSError) as error:
                self._fail(handler, str(error))

    def _fail(self, handler: OnReply, cause: str) -> None:
        self._post(object(), Replied(Reply(0, error=cause), handler))

    def _post(self, key: object, news: News) -> None:
        with self._news_lock:
            first = not self._news
            self._news.pop(key, None)
            self._news[key] = news
        if first and not self._closed.is_set():
            self.arrived.emit()

    def _keep_connected(self) -> None:
        while not self._closed.is_set():
            try:
                self._listen()
            except (ValueError, OSError) as error:
                retrying = isinstance(error, OSError)
                self._post(Offline, Offline(str(error), retrying))
                while self._handlers:
                    self._fail(self._handlers.popitem()[1], "the connection ended first")
                if not retrying:
                    return
            self._closed.wait(RETRY_SECONDS)

    def _listen(self) -> None:
        with LinkClient(self._url) as client:
            self._client = client
            self._post(Online, Online(client.role))
            try:
                while not self._closed.is_set():
                    with suppress(TimeoutError):
                        self._pass_on(client.receive(1.0))
            finally:
                with self._handlers_lock:
                    self._client = None

    def _pass_on(self, message: Update | Reply) -> None:
        if not isinstance(message, Reply):
            self._post(message.key, message)
            return
        with self._handlers_lock:
            handler = self._handlers.pop(message.id, None)
        if handler:
            self._post(object(), Replied(message, handler))
