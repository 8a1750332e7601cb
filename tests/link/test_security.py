import socket
import stat
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from fieldfix.runtime import commands
from fieldfix.runtime.link import server, viewer, wire
from fieldfix.runtime.link.access import Access, site_url
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.link.client import LinkClient, Reply
from fieldfix.runtime.link.credentials import make_remote
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import Setup
from tests.rig import eventually

TOKEN = "s3cret-s3cret-s3cret"
SERIES = commands.GetLinkSeries("a", "b")


def raw(host, **options):
    """A client that keeps none of the limits itself."""
    options = {"subprotocols": [wire.PROTOCOL], "proxy": None, **options}
    return connect(f"{host.link.url}/?only=none", **options)


@pytest.fixture
def tokens_only(start, remote):
    return start(msgspec.structs.replace(remote.server, certificate=None, key=None))


def test_the_default_is_loopback():
    assert Server().listen == "127.0.0.1:8750"


@pytest.mark.parametrize("listen", ["0.0.0.0:8750", "[::]:8750", "192.0.2.1:1", "pi.example:1"])
@pytest.mark.parametrize(
    "lacking", [("certificate", "key"), ("viewer_token_file", "operator_token_file")]
)
def test_any_other_address_needs_tls_and_a_token(remote, tmp_path, listen, lacking):
    complete = msgspec.structs.replace(remote.server, listen=listen)
    assert Access(complete, tmp_path).tls
    with pytest.raises(ValueError, match="init --remote"):
        Access(msgspec.structs.replace(complete, **dict.fromkeys(lacking)), tmp_path)


@pytest.mark.parametrize("listen", ["", ":8750", "8750", "127.0.0.1:http", "wss://127.0.0.1:1"])
def test_a_mistyped_listen_setting_is_named(tmp_path, listen):
    with pytest.raises(ValueError, match=r"server\.listen must be"):
        Access(Server(listen), tmp_path)


def test_weak_shared_or_damaged_secrets_are_refused(remote, tmp_path):
    viewer_file = tmp_path / remote.server.viewer_token_file
    viewer_file.write_text((tmp_path / remote.server.operator_token_file).read_text())
    with pytest.raises(ValueError, match="must differ"):
        Access(remote.server, tmp_path)
    viewer_file.write_text("1234")
    with pytest.raises(ValueError, match=r"viewer\.token must hold one token"):
        Access(remote.server, tmp_path)
    viewer_file.write_text(f"\ufeff{TOKEN}\r\n")
    assert Access(remote.server, tmp_path).role(f"Bearer {TOKEN}") == "viewer"
    (tmp_path / remote.server.key).write_text("junk")
    with pytest.raises(ValueError, match="not a PEM certificate and its unencrypted key"):
        Access(remote.server, tmp_path)


def test_secrets_are_private_and_made_only_once(remote, tmp_path):
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "secrets").iterdir()]
    assert modes == [0o600] * 4
    assert remote.operator != remote.viewer
    assert make_remote(tmp_path, "127.0.0.1") == remote


def test_a_site_file_gives_its_own_connection_string(remote, tmp_path):
    table = msgspec.to_builtins(remote.server)
    path = tmp_path / "site.toml"
    path.write_text("[server]\n" + "".join(f'{key} = "{text}"\n' for key, text in table.items()))
    assert site_url(path) == remote.operator


def test_a_viewer_may_look_and_only_an_operator_may_act(secure):
    with LinkClient(secure.url("viewer")) as client:
        assert client.role == "viewer"
        assert client.receive_next(Setup).layout.site.name == "quay"
        client.ask(SERIES)
        for action in commands.Undo(), commands.UploadBackground(b"x"):
            with pytest.raises(ValueError, match="operator's token"):
                client.ask(action)
    with LinkClient(secure.url("operator")) as client:
        assert client.role == "operator"
        client.ask(commands.UploadBackground(bytes(2**21)))
    assert secure.commands == [SERIES, commands.UploadBackground(bytes(2**21))]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"token": None}, "token is missing or wrong"),
        ({"token": TOKEN}, "token is missing or wrong"),
        ({"pin": "0" * 64}, "not the one in the connection string"),
        ({"pin": None}, "not trusted"),
        ({"pin": None, "tls": False}, "if it uses TLS"),
    ],
)
def test_a_wrong_connection_string_is_explained_without_its_token(secure, change, cause):
    address = replace(secure.address(), **change)
    with pytest.raises((ValueError, OSError), match=cause) as caught:
        LinkClient(address.connection_string).__enter__()
    assert secure.address().token not in str(caught.value)
    assert TOKEN not in str(caught.value)
    assert not secure.woken.is_set()


def test_a_token_is_never_sent_in_the_clear():
    with pytest.raises(ValueError, match="never sent unencrypted"):
        LinkClient(f"ws://{TOKEN}@pi.example:8750")


@given(st.integers(0, 200))
def test_a_connection_string_that_was_cut_short_does_not_show_its_token(length):
    url = Address("pi.example", 8750, True, TOKEN, "ab" * 32).connection_string[:length]
    try:
        shown = repr(Address.parse(url))
    except ValueError as error:
        shown = str(error)
    assert TOKEN[:6] not in shown


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("localhost", Address("localhost", 8750)),
        (" 127.0.0.1:9\n", Address("127.0.0.1", 9)),
        ("WS://[::1]:9/", Address("::1", 9)),
        (f"wss://{TOKEN}@pi:9/{'AB' * 32}", Address("pi", 9, True, TOKEN, "ab" * 32)),
    ],
)
def test_addresses_as_people_type_them(text, address):
    assert Address.parse(text) == address
    assert Address.parse(address.connection_string) == address


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"origin": "http://127.0.0.1"}, 403),
        ({"origin": "null"}, 403),
        ({"subprotocols": ["fieldfix.v2"]}, 400),
        ({"subprotocols": None}, 400),
    ],
)
def test_browsers_and_other_versions_are_refused(host, options, status):
    with pytest.raises(InvalidStatus) as caught, raw(host, **options):
        pass
    assert caught.value.response.status_code == status


def test_viewers_are_limited(host, monkeypatch):
    monkeypatch.setattr(server, "MAX_VIEWERS", 1)
    with LinkClient(host.url()) as first:
        first.receive(10)
        with pytest.raises(OSError, match="already has 1 viewers"):
            LinkClient(host.url()).__enter__()


def test_sockets_that_say_nothing_are_limited(host, monkeypatch):
    monkeypatch.setattr(server, "MAX_SOCKETS", 2)
    address = ("127.0.0.1", host.address().port)
    with LinkClient(host.url()) as client, ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address, 3)) for _ in range(2)]
        assert silent[1].recv(1) == b""
        client.ask(SERIES)


def test_a_viewer_cannot_send_a_large_message(tokens_only):
    header = {"Authorization": f"Bearer {tokens_only.address('viewer').token}"}
    with raw(tokens_only, additional_headers=header) as client:
        with pytest.raises(ConnectionClosed):  # noqa: PT012 - either call may see it close
            client.send(bytes(wire.MAX_COMMAND + 1))
            client.recv(10)
        assert not tokens_only.commands


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (f'{{"id":1,"command":{{"type":"Edit","patch":{{"a":{"[" * 50_000}', "nested more than"),
        (" " * (wire.MAX_COMMAND + 1), "limit of 1 MiB"),
        ('{"id":1,"command":{"type":"GetFile","hash":"../site.toml"}}', "hash"),
        (b"\x82\xa2id\x01\xa7command\x81\xa1x" + b"\x91" * 200_000, "not a valid command"),
        (msgspec.msgpack.encode(wire.Call(1, commands.Edit({}))), "Edit"),
    ],
    ids=["deep", "long", "path", "deep binary", "binary that is no upload"],
)
def test_a_bad_command_is_refused_and_the_connection_goes_on(host, message, cause):
    with raw(host) as client:
        client.send(message)
        assert cause in wire.decode_message(client.recv(10)).error
        client.send('{"id": 2, "command": {"type": "Undo"}}')
        assert wire.decode_message(client.recv(10)) == Reply(2)
    assert host.commands == [commands.Undo()]


def test_a_flood_of_commands_ends_the_connection(host, monkeypatch):
    monkeypatch.setattr(viewer, "monotonic", lambda: 0.0)
    with LinkClient(host.url()) as client:
        for _ in range(viewer.MAX_RATE):
            client.ask(SERIES)
        with pytest.raises(ConnectionError, match="commands a second"):
            client.ask(SERIES)


def test_unanswered_commands_are_limited(host):
    host.handle = lambda request: None
    with LinkClient(host.url()) as client:
        for _ in range(viewer.MAX_WAITING):
            client.send(SERIES)
        with pytest.raises(ValueError, match="already waiting"):
            client.ask(SERIES)
    eventually(lambda: len(host.commands) == viewer.MAX_WAITING)


KINDS = commands.Command.__args__
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


@st.composite
def near_commands(draw):
    """A real command's names, with any values."""
    kind = draw(st.sampled_from(KINDS))
    fields = {name: VALUES | st.binary() for name in kind.__struct_fields__}
    command = draw(st.fixed_dictionaries({"type": st.just(kind.__name__)}, optional=fields))
    call = {"id": draw(st.integers(0, 99) | SCALARS), "command": command}
    if draw(st.booleans()):
        return msgspec.msgpack.encode(call)
    return msgspec.json.encode(call).decode()


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(near_commands() | st.text() | st.binary(), min_size=5, max_size=10))
def test_whatever_a_viewer_sends_gets_one_reply_and_changes_nothing(tokens_only, messages):
    header = {"Authorization": f"Bearer {tokens_only.address('viewer').token}"}
    with raw(tokens_only, additional_headers=header) as client:
        for message in messages:
            client.send(message)
            assert isinstance(wire.decode_message(client.recv(10)), Reply)
    assert all(isinstance(command, commands.Query) for command in tokens_only.commands)
