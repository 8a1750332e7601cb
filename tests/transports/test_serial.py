from contextlib import closing

import pytest

from fieldfix.drivers.transports.serial_port import SerialTransport
from tests.rig import eventually


@pytest.fixture
def port(device, cleanup):
    return cleanup.enter_context(closing(SerialTransport(str(device.port), 115_200)))


def test_bytes_pass_unchanged_both_ways(device, port):
    everything, received = bytes(range(256)), []
    assert port.read(0.01) == []
    device.write(everything)
    eventually(lambda: received.extend(port.read(0.1)) or sum(len(p.data) for p in received) == 256)
    assert b"".join(packet.data for packet in received) == everything
    port.write(b"les\r")
    assert eventually(device.read) == b"les\r"


@pytest.mark.parametrize("use", [lambda port: port.read(0.1), lambda port: port.write(b"x")])
def test_a_vanished_port_raises_one_kind_of_error(device, port, use):
    port.read(0.1)
    device.unplug()
    with pytest.raises(ConnectionError, match="port"):
        use(port)


def test_a_device_that_takes_nothing_cannot_block_a_write_for_ever(port):
    with pytest.raises(ConnectionError, match="cannot write"):
        port.write(bytes(2**20))


def test_a_port_that_cannot_open_says_why(device, port, tmp_path):
    with pytest.raises(ConnectionError, match="another program has the port open"):
        SerialTransport(str(device.port), 9600)
    with pytest.raises(ConnectionError, match="no such port"):
        SerialTransport(str(tmp_path / "absent"), 9600, dtr=False)
