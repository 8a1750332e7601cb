"""Who may connect: the rules and secrets that a site's [server] table sets."""

import hmac
import re
import ssl
from dataclasses import replace
from pathlib import Path

from fieldfix.runtime.link.address import Address, fingerprint, is_token
from fieldfix.runtime.link.wire import Role
from fieldfix.runtime.site import Server, load_site

_OWN_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Access:
    """Raises ValueError or OSError for settings that are unsafe or do not work. Binds nothing."""

    def __init__(self, settings: Server, folder: Path) -> None:
        self.address = listen_address(settings)
        files = _token_files(settings)
        if bool(settings.certificate) != bool(settings.key):
            raise ValueError("server.certificate and server.key go together; give both")
        if not self.address.loopback and not (settings.certificate and files):
            raise ValueError(
                f"server.listen = {settings.listen!r} can be reached from other machines, so it"
                " needs a certificate, a key and a token; `fieldfix init --remote` makes them"
            )
        self._tokens = {role: _read_token(folder / name) for role, name in files.items()}
        if len(set(self._tokens.values())) < len(self._tokens):
            raise ValueError("the viewer's and the operator's tokens must differ")
        self.tls = None
        if settings.certificate and settings.key:
            self.tls = _tls(folder / settings.certificate, folder / settings.key)

    def role(self, authorization: str) -> Role | None:
        """What the sender of this header may do. With no tokens set, everyone is an operator."""
        if not self._tokens:
            return "operator"
        offered = authorization.encode(errors="replace")
        for role, token in self._tokens.items():
            if hmac.compare_digest(offered, f"Bearer {token}".encode()):
                return role
        return None


def listen_address(settings: Server) -> Address:
    try:
        address = Address.parse(f"ws://{settings.listen}")
    except ValueError:
        address = None
    if not address or address.token or settings.listen.isdigit():
        raise ValueError('server.listen must be a host and port, such as "127.0.0.1:8750"')
    return replace(address, tls=bool(settings.certificate))


def own_address(settings: Server, folder: Path, role: Role | None = None) -> Address:
    """How to reach the gateway from its own machine; by default with the strongest token."""
    address = listen_address(settings)
    files = _token_files(settings)
    token_file = files.get(role) if role else next(iter(files.values()), None)
    return replace(
        address,
        host=_OWN_ADDRESS.get(address.host, address.host),
        token=_read_token(folder / token_file) if token_file else None,
        pin=_read_pin(folder / settings.certificate) if settings.certificate else None,
    )


def site_url(path: Path) -> str:
    """The connection string of the gateway that runs this site file."""
    return own_address(load_site(path).server, path.parent).connection_string


def _token_files(settings: Server) -> dict[Role, str]:
    files: dict[Role, str | None] = {
        "operator": settings.operator_token_file,
        "viewer": settings.viewer_token_file,
    }
    return {role: name for role, name in files.items() if name}


def _read_token(path: Path) -> str:
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not is_token(token):
        raise ValueError(f"{path} must hold one token of 16 to 512 ASCII characters, no spaces")
    return token


def _read_pin(path: Path) -> str:
    text = path.read_text(encoding="ascii", errors="replace")
    if not (first := re.search("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)):
        raise ValueError(f"{path} is not a PEM certificate")
    return fingerprint(ssl.PEM_cert_to_DER_cert(first[0]))


def _tls(certificate: Path, key: Path) -> ssl.SSLContext:
    for path in certificate, key:
        path.open("rb").close()  # ssl would not say which file it cannot read
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # a ticket that arrives while a threaded client writes can stall it
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise ValueError(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        ) from None
    return context
