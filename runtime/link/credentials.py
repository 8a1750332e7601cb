"""Making the key, certificate and tokens that open a gateway to other machines."""

import secrets
import socket
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fieldfix.drivers.files.output import atomic
from fieldfix.runtime.link.access import Access, own_address
from fieldfix.runtime.link.address import DEFAULT_PORT, Address
from fieldfix.runtime.site import Server

KEY, CERTIFICATE = "secrets/link.key", "secrets/link.crt"
VIEWER, OPERATOR = "secrets/viewer.token", "secrets/operator.token"


@dataclass(frozen=True, repr=False)
class Remote:
    server: Server  # the site file's [server] table
    operator: str  # connection strings
    viewer: str


def make_remote(folder: Path, host: str | None = None, port: int = DEFAULT_PORT) -> Remote:
    """Write the secrets beside a site file, for their owner's eyes only.

    Those already there are kept, so strings that were handed out go on working. `host` is the
    name or address by which viewers reach this machine; by default its mDNS name.
    """
    host = host or f"{socket.gethostname().partition('.')[0]}.local"
    outside = Address.parse(Address(host, port).authority)
    listen = outside if outside.loopback else Address("::" if ":" in host else "0.0.0.0", port)
    server = Server(listen.authority, CERTIFICATE, KEY, VIEWER, OPERATOR)

    (folder / KEY).parent.mkdir(mode=0o700, exist_ok=True)
    if not (folder / KEY).exists():
        key, certificate = _self_signed()
        _write_secret(folder / CERTIFICATE, certificate)
        _write_secret(folder / KEY, key)
    for name in VIEWER, OPERATOR:
        if not (folder / name).exists():
            _write_secret(folder / name, f"{secrets.token_urlsafe(24)}\n".encode())
    Access(server, folder)  # those that were kept must be sound too

    operator, viewer = (
        own_address(server, folder, "operator"),
        own_address(server, folder, "viewer"),
    )
    return Remote(
        server,
        replace(operator, host=outside.host).connection_string,
        replace(viewer, host=outside.host).connection_string,
    )


def _write_secret(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.chmod(0o600)
        draft.write_bytes(content)


def _self_signed() -> tuple[bytes, bytes]:
    """Viewers trust it by its hash, so it needs no host name, and no clock that is right."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fieldfix gateway")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC),  # RFC 5280: no expiry
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, certificate.public_bytes(pem)
