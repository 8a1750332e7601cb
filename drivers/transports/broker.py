"""A broker's address and login, made into a paho client."""

import os
import socket
import ssl
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE = 15  # seconds; a dead connection is noticed within twice this
SESSION_DAYS = 30  # how long a broker queues for an absent gateway
WINDOW = 1000  # messages that a broker may send ahead of acknowledgement


class Login(Protocol):
    @property
    def username(self) -> str | None: ...
    @property
    def password_file(self) -> str | None: ...
    @property
    def password_env(self) -> str | None: ...
    @property
    def ca(self) -> str | None: ...
    @property
    def certificate(self) -> str | None: ...
    @property
    def key(self) -> str | None: ...


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    username: str | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def parse_address(url: str) -> Address:
    """Raises ValueError, which never repeats the URL, as that may hold a password."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ValueError("the broker's URL has a malformed host or port") from None
    if parts.password is not None:
        raise ValueError("the broker's URL holds a password; use password_file or password_env")
    if parts.scheme not in PORTS or not host or port == 0:
        raise ValueError("a broker's URL is mqtt://HOST[:PORT], or mqtts:// for TLS")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("the broker's URL must end after the port; give the topic separately")
    username = parts.username and unquote(parts.username)
    return Address(parts.scheme, host, port or PORTS[parts.scheme], username)


def make_client(
    url: str,
    login: Login,
    folder: Path,
    client_id: str = "",
    *,
    persistent: bool = False,
    v5: bool = False,
    kind: type[Client] = Client,
) -> Client:
    """A client that connects on `loop_start()`, which retries for ever, or on `reconnect()`.

    Paths in `login` start at `folder`. Bad settings raise ValueError or OSError.
    """
    address = parse_address(url)
    client = kind(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if v5 else not persistent,
        protocol=MQTTv5 if v5 else MQTTv311,
    )
    username, password = login.username or address.username, _password(login, folder)
    if password is not None and not username:
        raise ValueError("a password needs a username")
    client.username_pw_set(username, password)
    if address.scheme == "mqtts":
        client.tls_set_context(_tls(login, folder))
    elif login.ca or login.certificate or login.key:
        raise ValueError(f"ca, certificate and key need mqtts://, but the broker is {address}")
    client.reconnect_delay_set(1, 5)
    client.max_queued_messages_set(WINDOW)
    client.on_socket_open = _send_at_once
    if v5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = WINDOW
        properties.SessionExpiryInterval = SESSION_DAYS * 86_400 if persistent else 0
        client.connect_async(
            address.host, address.port, KEEPALIVE, clean_start=not persistent, properties=properties
        )
    else:
        client.connect_async(address.host, address.port, KEEPALIVE)
    return client


def _send_at_once(_client: Client, _userdata: object, connection: object) -> None:
    assert isinstance(connection, socket.socket)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _password(login: Login, folder: Path) -> str | None:
    if login.password_file and login.password_env:
        raise ValueError("give password_file or password_env, not both")
    if login.password_env:
        if login.password_env not in os.environ:
            raise ValueError("the environment variable that password_env names is not set")
        return os.environ[login.password_env]
    if not login.password_file:
        return None
    path = folder / login.password_file
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def _tls(login: Login, folder: Path) -> ssl.SSLContext:
    """Verifies the broker's certificate and its host name. Nothing turns that off."""
    if login.key and not login.certificate:
        raise ValueError("a key needs a certificate")
    try:
        context = ssl.create_default_context(cafile=folder / login.ca if login.ca else None)
    except OSError as error:
        raise ValueError(f"cannot load the ca {login.ca}: {error.strerror}") from None
    if login.certificate:
        key = folder / login.key if login.key else None
        try:
            # Without a password, an encrypted key would prompt for one.
            context.load_cert_chain(folder / login.certificate, key, password="")
        except OSError as error:
            raise ValueError(
                f"cannot load the certificate {login.certificate} with its unencrypted key: "
                f"{error.strerror}"
            ) from None
    return context
