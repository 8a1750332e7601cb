"""A serial port, through pyserial."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from serial import Serial

from fieldfix.drivers.transports.base import Packet, Transport

WRITE_TIMEOUT = 1.0

_CAUSES = {
    errno.ENOENT: "no such port; is the device plugged in?",
    errno.EACCES: "permission denied; add the user to the dialout group",
    errno.EAGAIN: "another program has the port open",
    errno.EBUSY: "another program has the port open",
}


class SerialTransport(Transport):
    """With `dtr=False`, DTR and RTS stay low, which spares boards that restart on them."""

    def __init__(self, port: str, baud: int, dtr: bool = True) -> None:
        self._port = Serial(baudrate=baud, timeout=0, write_timeout=WRITE_TIMEOUT, exclusive=True)
        self._port.port = port
        self._port.dtr = self._port.rts = dtr
        with _faults("cannot open the port"):
            self._port.open()

    def read(self, timeout: float) -> list[Packet]:
        with _faults("the port was lost"):
            if self._port.timeout != timeout:  # setting it configures the port again
                self._port.timeout = timeout
            data = self._port.read(1)
            data += self._port.read(self._port.in_waiting)
        return [Packet(data)] if data else []

    def write(self, data: bytes) -> None:
        with _faults("cannot write to the port"):
            self._port.write(data)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()


@contextmanager
def _faults(context: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a vanished port also raises termios.error, which is no OSError
        cause = _CAUSES.get(getattr(error, "errno", 0), f"{context}: {error}")
        raise ConnectionError(cause) from error
