import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from websockets.sync.client import connect

from fieldfix.runtime import commands
from fieldfix.runtime.link import wire
from fieldfix.runtime.link.client import LinkClient, Reply
from fieldfix.runtime.link.server import LinkServer
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import Events, FieldMap, Grid, Planning, Setup, Snapshot, Trails
from tests.link.samples import snapshot
from tests.rig import eventually

ANY_PORT = Server("127.0.0.1:0")


@pytest.fixture
def link(tmp_path):
    with LinkServer(ANY_PORT, tmp_path, lambda: None) as link:
        yield link


def field_map(time, size=4):
    return FieldMap("sst", "g", time, bytes(size), b"", b"")


def test_a_new_viewer_gets_everything_in_the_order_first_published(host):
    host.updates += [Grid("sst", "g", bytes(16)), field_map(1.0)]
    host.link.publish(host.updates)
    host.updates[1] = snapshot(2.0)
    with LinkClient(host.url()) as client:
        assert client.role == "operator"
        assert [client.receive(10) for _ in host.updates] == host.updates


def test_a_new_viewer_never_sees_the_snapshot_from_before_it_came(tmp_path):
    woken = threading.Event()
    with LinkServer(ANY_PORT, tmp_path, woken.set) as link:
        link.publish([snapshot(1.0)])
        with LinkClient(link.url) as client:
            assert woken.wait(10)
            assert link.viewers == 1
            with pytest.raises(TimeoutError):
                client.receive(0.1)
            link.publish([snapshot(2.0)])
            assert client.receive(10).time == 2.0
        eventually(lambda: link.viewers == 0)


def test_only_what_changed_is_sent_again(link):
    still = Planning()
    with LinkClient(link.url) as client:
        eventually(lambda: link.viewers)
        link.publish([still, snapshot(1.0)])
        assert [client.receive(10), client.receive(10)] == [still, snapshot(1.0)]
        link.publish([still, snapshot(2.0)])
        assert client.receive(10) == snapshot(2.0)


def test_a_viewer_may_ask_for_some_kinds_only(host):
    host.updates[:0] = [Trails([], b""), field_map(1.0)]
    with LinkClient(host.url(), only=[FieldMap, Events]) as client:
        assert [type(client.receive(10)), type(client.receive(10))] == [FieldMap, Events]


def test_text_is_json_and_bytes_are_messagepack(host):
    host.updates = [Planning(), Trails(["T"], b"\x01")]
    with connect(host.url(), subprotocols=["fieldfix.v1"], proxy=None) as plain:
        text, binary = plain.recv(10), plain.recv(10)
        plain.send('{"id": 7, "command": {"type": "Undo"}}')
        assert plain.recv(10) == '{"type":"Reply","id":7}'
    assert text.startswith('{"type":"Planning"')
    assert msgspec.msgpack.decode(binary) == {"type": "Trails", "nodes": ["T"], "points": b"\x01"}


def test_a_stalled_viewer_delays_nobody_and_then_skips_to_the_present(link):
    with LinkClient(link.url) as stalled, LinkClient(link.url) as lively:
        eventually(lambda: link.viewers == 2)
        for time in range(100):
            link.publish([field_map(time, 2**20)])
            assert lively.receive(30).time == time
        seen = [stalled.receive(30).time]
        while seen[-1] != 99:
            seen.append(stalled.receive(30).time)
    assert len(seen) < 60


def test_the_server_stops_although_a_viewer_is_stalled(tmp_path):
    with LinkServer(ANY_PORT, tmp_path, lambda: None) as link:
        stalled = LinkClient(link.url).__enter__()
        eventually(lambda: link.viewers)
        link.publish([field_map(0, 2**20), *(Grid(f"{n}", "g", bytes(2**20)) for n in range(60))])
    with pytest.raises(ConnectionError, match="has ended"):
        list(iter(lambda: stalled.receive(30), None))
    stalled.__exit__()


def test_large_uploads_and_answers_arrive_whole(host):
    data = bytes(range(256)) * 20_000
    host.handle = lambda request: request.answer(commands.Data(request.command.data[::-1]))
    with LinkClient(host.url()) as client:
        assert client.ask(commands.UploadModel("sst", data)) == commands.Data(data[::-1])


def test_a_refusal_is_an_error_and_updates_that_came_meanwhile_are_kept(host):
    host.handle = lambda request: request.refuse("nothing to undo")
    with LinkClient(host.url()) as client:
        for _ in range(2):
            with pytest.raises(ValueError, match="nothing to undo"):
                client.ask(commands.Undo())
        assert [type(client.receive(10)) for _ in range(3)] == [Setup, Snapshot, Events]


def test_an_answer_that_is_too_large_is_refused(host, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE", 2**20)
    host.handle = lambda request: request.answer(commands.Data(bytes(2**20)))
    with LinkClient(host.url()) as client, pytest.raises(ValueError, match="limit of 1 MiB"):
        client.ask(commands.GetLog(0, 1))


def test_commands_from_several_threads_each_get_their_reply(host):
    with LinkClient(host.url(), only=[]) as client, ThreadPoolExecutor(4) as threads:
        ids = list(threads.map(client.send, map(commands.Acknowledge, range(20))))
        replies = [client.receive(10) for _ in ids]
    assert sorted(replies, key=lambda reply: reply.id) == [Reply(n) for n in sorted(ids)]
    assert sorted(command.event for command in host.commands) == list(range(20))


def test_a_viewer_that_leaves_before_its_answer_is_forgotten(link):
    with LinkClient(link.url) as client:
        client.send(commands.GetLog(0, 1))
        (request,) = eventually(link.requests)
    eventually(lambda: link.viewers == 0)
    request.answer(commands.Data(b""))


def test_a_port_in_use_and_a_gateway_that_is_gone_are_named(tmp_path):
    with LinkServer(ANY_PORT, tmp_path, lambda: None) as link:
        second = LinkServer(Server(link.url.removeprefix("ws://")), tmp_path, lambda: None)
        with pytest.raises(OSError, match=r"cannot listen on 127.0.0.1:\d+ .*in use$"):
            second.__enter__()
    with pytest.raises(OSError, match=f"no gateway is running at {link.url}"):
        LinkClient(link.url).__enter__()


def test_status_starts_without_heavy_modules():
    check = (
        "import sys, fieldfix.cli.status; print({'numpy', 'rich', 'asyncio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
