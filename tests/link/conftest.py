import threading
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import pytest

from fieldfix.runtime.layout import Layout, Place
from fieldfix.runtime.link.access import own_address
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.link.credentials import make_remote
from fieldfix.runtime.link.server import LinkServer
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import Events, Setup
from tests.link.samples import snapshot


class Host:
    """Drives a LinkServer as a gateway does: on each wake it answers, then publishes."""

    def __init__(self, settings, folder):
        self.settings, self.folder = settings, folder
        setup = Setup(Layout(site=Place(name="quay")), {}, False, 2, True, False, [])
        self.updates = [setup, snapshot(), Events([])]
        self.commands = []
        self.handle = lambda request: request.answer()
        self.stopped = False
        self.woken = threading.Event()
        self.link = LinkServer(settings, folder, self.woken.set)

    def run(self):
        while self.woken.wait() and not self.stopped:
            self.woken.clear()
            for request in self.link.requests():
                self.commands.append(request.command)
                self.handle(request)
            self.link.publish(self.updates)

    def stop(self):
        self.stopped = True
        self.woken.set()

    def address(self, role=None):
        port = Address.parse(self.link.url).port
        return replace(own_address(self.settings, self.folder, role), port=port)

    def url(self, role=None):
        return self.address(role).connection_string


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(settings):
            host = Host(msgspec.structs.replace(settings, listen="127.0.0.1:0"), tmp_path)
            stack.enter_context(host.link)
            thread = threading.Thread(target=host.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(host.stop)
            return host

        yield start


@pytest.fixture
def host(start):
    return start(Server())


@pytest.fixture
def remote(tmp_path):
    return make_remote(tmp_path, "127.0.0.1")


@pytest.fixture
def secure(start, remote):
    return start(remote.server)
