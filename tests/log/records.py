from fieldfix.drivers.readings import Position, Range, Signal, Value
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Tick
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.log.writer import SegmentWriter

SETTINGS = Configure(100.0, Layout(anchors={"A": (0.0, 1.0)}))


def story(count):
    """A record a second from time 100, with a checkpoint at every tenth."""

    def at(time):
        if time % 10 == 0:
            return Checkpoint(time, b"state %d" % time)
        if time % 2:
            return Tick(time)
        readings = [
            Range("T", "A", time / 7, time=time - 1, id=f"n{time}"),
            Signal("bøye", "A", -70.0),
            Position("T", (1.0, 2.0), std=0.5),
            Value("T", "temperature", 9.5, "degC"),
        ]
        return Arrival(time, 1.8e9 + time, "port", readings)

    return [SETTINGS, *(at(100.0 + n) for n in range(count))]


def write_chunks(path, records, per_chunk=5, finish=True):
    """Gives the file's size after each chunk."""
    writer, sizes = SegmentWriter(path), []
    for start in range(0, len(records), per_chunk):
        for record in records[start : start + per_chunk]:
            writer.write(record)
        writer.flush()
        sizes.append(writer.size)
    writer.close() if finish else writer.abandon()
    return sizes


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)
