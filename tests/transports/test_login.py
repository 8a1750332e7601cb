import datetime
import ipaddress
import subprocess
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fieldfix.drivers.transports.broker import make_client, parse_address
from fieldfix.drivers.transports.mqtt import MqttTransport
from fieldfix.runtime.site import Login
from tests.rig import Broker, eventually

SECRET = "correct horse"


def certify(folder, name, address="127.0.0.1"):
    """A self-signed certificate in NAME.crt, with NAME.key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    day, names = datetime.timedelta(days=1), [x509.IPAddress(ipaddress.ip_address(address))]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


@pytest.fixture
def tls_broker(tmp_path, cleanup):
    def start(address="127.0.0.1", settings=""):
        certify(tmp_path, "broker", address)
        certify(tmp_path, "client")
        files = {"certfile": "broker.crt", "keyfile": "broker.key", "cafile": "client.crt"}
        lines = [f"{option} {tmp_path / name}" for option, name in files.items()]
        broker = Broker(tmp_path, "\n".join([*lines, "allow_anonymous true", settings]))
        cleanup.callback(broker.close)
        return f"mqtts://127.0.0.1:{broker.port}"

    return start


def echoes(url, folder, **login):
    payload = bytes(100_000)  # several TLS records
    with closing(MqttTransport(url, Login(**login), folder, "echo")) as transport:
        transport.publish("echo", payload)
        return eventually(lambda: transport.read(0.1))[0].data == payload


def test_a_password_comes_from_a_file_or_the_environment(tmp_path, cleanup, monkeypatch):
    users = tmp_path / "users"
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "pi", SECRET], check=True)
    url = cleanup.enter_context(closing(Broker(tmp_path, f"password_file {users}"))).url
    (tmp_path / "password").write_text(f"{SECRET}\r\n")
    assert echoes(url, tmp_path, username="pi", password_file="password")
    monkeypatch.setenv("BROKER_PASSWORD", SECRET)
    assert echoes(url.replace("//", "//pi@"), tmp_path, password_env="BROKER_PASSWORD")
    with pytest.raises(ConnectionError, match=r"^the broker refused the connection: Not author"):
        echoes(url, tmp_path, username="other", password_file="password")


def test_tls_trusts_only_the_given_authority(tls_broker, tmp_path):
    url = tls_broker()
    assert echoes(url, tmp_path, ca="broker.crt")
    for ca in (None, "client.crt"):
        with pytest.raises(ConnectionError, match="certificate is not trusted"):
            echoes(url, tmp_path, ca=ca)
    with pytest.raises(ConnectionError, match="may need TLS"):
        echoes(url.replace("mqtts", "mqtt"), tmp_path)


def test_tls_checks_the_host_name(tls_broker, tmp_path):
    with pytest.raises(ConnectionError, match=r"not trusted.*mismatch"):
        echoes(tls_broker(address="127.0.0.2"), tmp_path, ca="broker.crt")


def test_a_client_certificate_logs_in(tls_broker, tmp_path):
    url = tls_broker(settings="require_certificate true")
    assert echoes(url, tmp_path, ca="broker.crt", certificate="client.crt", key="client.key")
    with pytest.raises(ConnectionError, match="certificate"):
        echoes(url, tmp_path, ca="broker.crt")


@pytest.mark.parametrize(
    ("url", "login", "cause"),
    [
        ("mqtt://pi:hunter2@127.0.0.1", {}, "holds a password"),
        ("mqtt://pi:hunter2/x@127.0.0.1", {}, "malformed"),
        ("pi:hunter2@127.0.0.1", {}, "mqtt://HOST"),
        ("mqtt://127.0.0.1/topic", {}, "must end after the port"),
        ("mqtt://127.0.0.1", {"ca": "ca.crt"}, "need mqtts://"),
        ("mqtts://127.0.0.1", {"ca": "absent.crt"}, "absent.crt: No such file"),
        ("mqtts://127.0.0.1", {"key": "client.key"}, "needs a certificate"),
        ("mqtt://127.0.0.1", {"username": "pi", "password_env": "hunter2"}, "is not set"),
        ("mqtt://127.0.0.1", {"password_env": "PATH"}, "needs a username"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(tmp_path, url, login, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        make_client(url, Login(**login), tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_an_address_shows_its_port_and_no_user():
    assert str(parse_address("MQTTS://pi@Broker.example/")) == "mqtts://broker.example:8883"
    assert str(parse_address("mqtt://[::1]")) == "mqtt://[::1]:1883"
