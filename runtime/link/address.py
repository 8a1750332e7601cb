"""Where a gateway listens, and the connection string `wss://TOKEN@HOST:PORT/PIN`."""

import hashlib
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import quote, unquote, urlsplit

DEFAULT_PORT = 8750
DEFAULT_URL = f"ws://127.0.0.1:{DEFAULT_PORT}"
URL_VARIABLE = "FIELDFIX_URL"  # keeps a token out of the process list and the shell's history


@dataclass(frozen=True)
class Address:
    """As text it shows no token, so it is fit for messages and window titles."""

    host: str
    port: int
    tls: bool = False
    token: str | None = field(default=None, repr=False)
    pin: str | None = None  # the SHA-256 of the gateway's certificate

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Read `host`, `host:port`, `ws://host:port` or a connection string."""
        fault = ValueError(
            "that is not a gateway's address; give HOST:PORT, or the whole connection string"
        )
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"ws://{url}")
            host, port = parts.hostname, parts.port
        except ValueError:
            raise fault from None
        tls, pin = parts.scheme == "wss", parts.path.strip("/").lower()
        # Without a port, the "host" of a connection string that was cut short is its token.
        if parts.scheme not in ("ws", "wss") or not host or (tls and port is None):
            raise fault
        if parts.query or parts.fragment or parts.password is not None:
            raise fault
        if pin and not (tls and re.fullmatch("[0-9a-f]{64}", pin)):
            raise fault
        token = unquote(parts.username) if parts.username else None
        if token and not is_token(token):
            raise fault
        return cls(host, DEFAULT_PORT if port is None else port, tls, token, pin or None)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def connection_string(self) -> str:
        login = f"{quote(self.token, safe='')}@" if self.token else ""
        return str(self).replace("://", f"://{login}") + (f"/{self.pin}" if self.pin else "")

    def __str__(self) -> str:
        return f"{'wss' if self.tls else 'ws'}://{self.authority}"


def is_token(text: str) -> bool:
    return bool(re.fullmatch("[!-~]{16,512}", text))


def fingerprint(certificate_der: bytes) -> str:
    return hashlib.sha256(certificate_der).hexdigest()
