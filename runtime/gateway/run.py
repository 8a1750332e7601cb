"""The gateway's main thread: it drives the engine, answers commands and publishes the results."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event, Thread

from msgspec.structs import replace

from fieldfix.drivers.readings import Value
from fieldfix.runtime.commands import Action, Answer, Command, Data, GetLog
from fieldfix.runtime.control import Control
from fieldfix.runtime.engine import EPOCH_S
from fieldfix.runtime.gateway.audience import Audience
from fieldfix.runtime.gateway.connection import Connection
from fieldfix.runtime.gateway.intake import Intake
from fieldfix.runtime.gateway.notices import Notices, logger
from fieldfix.runtime.gateway.recorder import Recorder
from fieldfix.runtime.gateway.relay import Forwarder
from fieldfix.runtime.gateway.systemd import notify
from fieldfix.runtime.gateway.timeline import Timeline
from fieldfix.runtime.gateway.wiring import wire_sources
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Input, Tick
from fieldfix.runtime.log.reader import read_backward, segment_at
from fieldfix.runtime.log.upkeep import claimed, repair
from fieldfix.runtime.replay import resume
from fieldfix.runtime.site import Site, load_site
from fieldfix.runtime.store import Store

CHECKPOINT_TICKS = 100  # a seek or a restart solves up to this many again
IDLE = 0.5  # seconds that the loop sleeps at most
BUSY = 0.1  # while jobs run or results are published
FAREWELL = 5.0  # seconds that connections get to close


def run_gateway(site_path: Path, stop: Event) -> None:
    """Run until `stop` is set. A site that cannot work raises ValueError or OSError at once."""
    site = load_site(site_path)
    wire_sources(site, site_path)  # refuse bad settings before touching the disk
    with claimed(site_path.parent / site.log.dir) as gateway_id:
        Gateway(site, site_path, gateway_id).run(stop)


class Gateway:
    def __init__(self, site: Site, site_path: Path, gateway_id: str) -> None:
        folder = site_path.parent / site.log.dir
        self._wake = Event()
        self._notices = notices = Notices()
        self._audience = Audience(site, site_path.parent, notices, self._wake)
        for trouble in repair(folder):
            notices.post("warning", "log", trouble, "repair")
        store = Store(folder)
        self._engine = resume(folder, store)
        last = next(read_backward(folder), None)
        self._timeline = Timeline(last.time if last else -math.inf)
        self._now = now = self._timeline.now
        self._recorder = recorder = Recorder(folder, site.log.keep_mb, notices, self._wake.set)
        self._control = Control(self._engine, site_path, self._submit, now)
        self._intakes = [
            Intake(wiring, recorder, notices, now, self._share_sound_speed)
            for wiring in wire_sources(site, site_path, gateway_id)
        ]
        self._connections: list[Connection] = [*self._intakes]
        self._forwarder = None
        if site.relay:
            self._forwarder = Forwarder(
                site.relay, site_path.parent, gateway_id, recorder, notices, now
            )
            self._connections.append(self._forwarder)
        self._ticks = 0  # since the last checkpoint
        self._checked = -math.inf
        self._last_error = ""

    def run(self, stop: Event) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._audience)
            stack.enter_context(self._control)
            self._control.load()
            self._checkpoint()
            self._publish()
            stack.callback(self._finish)
            bodies = [each.run for each in self._connections]
            stack.enter_context(_threads(self._recorder.keep_syncing, *bodies))
            logger.info(f"serving {self._audience.url}, logging to {self._recorder.folder}")
            notify("READY=1")
            while not stop.is_set():
                for step in (self._solve, self._publish, self._keep_log):
                    self._survive(step)
            notify("STOPPING=1")

    def _survive(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # noqa: BLE001 (the sources go on logging)
            if (text := f"internal error: {error!r}") != self._last_error:
                logger.exception(text)
            self._last_error = text
            self._notices.post("alarm", "gateway", text)
            time.sleep(BUSY)

    def _solve(self) -> None:
        longest = BUSY if self._control.busy or self._audience.busy else IDLE
        due = self._engine.due
        self._wake.wait(longest if due is None else min(longest, due - self._now()))
        self._wake.clear()
        self._catch_up()
        if self._recorder.overloaded:  # what waited is old, so let fresh readings join it
            time.sleep(EPOCH_S)
            text = "solving cannot keep up, so it skips readings; they are still logged"
            self._notices.post("warning", "overload", text)
        if self._now() - self._checked >= 1:
            self._check_health()
        for notice in self._notices.due(self._now()):
            self._submit(notice)
        self._control.poll()
        self._answer_requests()
        if (due := self._engine.due) is not None and self._now() >= due:
            self._submit(Tick(self._now()))
            self._ticks += 1

    def _keep_log(self) -> None:
        if self._ticks >= CHECKPOINT_TICKS or self._recorder.needs_segment:
            self._checkpoint()

    def _submit(self, item: Input) -> None:
        self._recorder.record(item)
        self._catch_up()

    def _catch_up(self) -> None:
        for item in self._recorder.take():
            if not isinstance(item, Arrival):
                self._audience.outdate()
            elif self._forwarder:
                self._forwarder.offer(item)
            self._engine.apply(item)

    def _checkpoint(self) -> None:
        def capture() -> tuple[Configure, Checkpoint]:
            self._catch_up()
            return self._engine.configuration, self._engine.checkpoint()

        self._ticks = 0
        self._recorder.checkpoint(capture)

    def _publish(self) -> None:
        self._audience.publish(
            lambda maps: self._control.updates([each.state() for each in self._connections], maps)
        )

    def _check_health(self) -> None:
        self._checked = self._now()
        notify("WATCHDOG=1")
        for intake in self._intakes:
            intake.measure_rate()
        for connection in self._connections:
            connection.check_outage()
        if step := self._timeline.clock_step():
            direction = "forward" if step > 0 else "back"
            text = f"the system clock stepped {direction} by {abs(step):,.0f} s"
            self._notices.post("warning", "clock", text)

    def _answer_requests(self) -> None:
        for request in self._audience.requests():
            try:
                request.answer(self._handle(request.command))
            except (ValueError, OSError) as error:
                request.refuse(str(error))
            except Exception as error:  # noqa: BLE001
                logger.exception("a command failed")
                request.refuse(f"internal error: {error!r}")

    def _handle(self, command: Command) -> Answer:
        if isinstance(command, GetLog):
            self._recorder.flush()
            path = segment_at(self._recorder.folder, command.start)
            return Data(path.read_bytes() if path else b"")
        answer = self._control.handle(command)
        if isinstance(command, Action):
            self._audience.outdate()
            self._recorder.sync()  # what an operator saw accepted survives a crash
        return answer

    def _share_sound_speed(self, speed: Value) -> None:
        """Under the device's id and under its node's name, as a source may follow either."""
        named = replace(speed, node=self._engine.survey.names.get(speed.node, speed.node))
        for intake in self._intakes:
            intake.hear(speed)
            intake.hear(named)

    def _finish(self) -> None:
        """Solve the last readings, and leave a checkpoint for a quick start."""
        self._catch_up()
        if self._engine.due is not None:
            self._submit(Tick(self._now()))
        self._checkpoint()
        self._recorder.close()


@contextmanager
def _threads(*bodies: Callable[[Event], None]) -> Iterator[None]:
    halt = Event()
    threads = [Thread(target=body, args=[halt], daemon=True) for body in bodies]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        halt.set()
        deadline = time.monotonic() + FAREWELL
        for thread in threads:  # one may be stuck in a name lookup
            thread.join(max(deadline - time.monotonic(), 0))
