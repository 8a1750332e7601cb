"""What a serial port, a broker and the simulator have in common."""

from abc import ABC, abstractmethod
from typing import Literal

from msgspec import Struct

Stale = Literal["retained", "backlog"]  # a broker held it for an unknown time


class Packet(Struct, gc=False):
    """A whole message if it has a topic; otherwise the next bytes of a stream."""

    data: bytes
    topic: str | None = None
    stale: Stale | None = None


class Transport(ABC):
    """One connection, used by one thread. Making it opens it; to reconnect, make another.

    Opening, reading and writing raise ConnectionError with a plain cause that holds no secret.
    """

    @abstractmethod
    def read(self, timeout: float) -> list[Packet]:
        """What has arrived. Waits up to `timeout` seconds, and may then give nothing."""

    @abstractmethod
    def close(self) -> None:
        """Never raises."""

    def write(self, data: bytes) -> None:  # noqa: B027
        """Send to the device, where there is one to send to."""

    def wants_acknowledgement(self) -> bool:
        """Whether it is time to make all that was read safe, and call `acknowledge`."""
        return False

    def acknowledge(self) -> None:  # noqa: B027
        """Tell the sender that it may forget all that was read."""
