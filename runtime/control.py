"""Turns operators' commands and the results of slow jobs into inputs for a live engine."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from fieldfix.runtime import commands, inputs, queries
from fieldfix.runtime.commands import Answer, Command
from fieldfix.runtime.editing import Editor
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Input
from fieldfix.runtime.jobs import Job, Progress
from fieldfix.runtime.layout import XY
from fieldfix.runtime.replanning import Problem
from fieldfix.runtime.site import difference
from fieldfix.runtime.updates import Planning, Proposal, SourceState, Update
from fieldfix.runtime.view import View
from fieldfix.solvers.arrays import Floats


class Control:
    def __init__(
        self,
        engine: Engine,
        site_path: Path,
        submit: Callable[[Input], None],
        now: Callable[[], float],
    ) -> None:
        """`submit` logs an input and applies it; `now` reads the timeline."""
        self._engine, self._submit, self._now = engine, submit, now
        self._editor = Editor(engine, site_path, submit, now)
        self._view = View(engine)
        self._replan: Job[Proposal] | None = None
        self._replan_error = ""
        self._replans = 0
        self._solve: Job[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for job in (self._replan, self._solve):
            if job:
                job.close()

    @property
    def busy(self) -> bool:
        return bool(self._replan or self._solve)

    def load(self) -> None:
        self._editor.load()
        if self._engine.state.positions.solving:  # that job died with the last gateway
            self._solve_afresh()

    def updates(self, sources: list[SourceState], maps: bool = True) -> list[Update]:
        progress = self._replan.progress if self._replan else 0.0
        planning = Planning(bool(self._replan), progress, self._replan_error, runs=self._replans)
        return self._view.updates(sources, self._now(), maps, planning)

    def handle(self, command: Command) -> Answer:
        """Raises ValueError, with the reason, to refuse."""
        before = self._engine.survey.layout
        try:
            answer = self._obey(command)
        except OSError as error:
            raise ValueError(f"the gateway cannot use a file: {error.strerror}") from error
        after = self._engine.survey.layout
        if self._replan and (after.keep_outs, after.fields) != (before.keep_outs, before.fields):
            self._cancel_replan("a keep-out zone or a model changed meanwhile; replan again")
        return answer

    def poll(self) -> None:
        positions = self._engine.positions
        if positions.job:
            self._cancel_solve()
            self._solve, positions.job = Job(_cold_solve, positions.job), None
        if self._solve and self._solve.done:
            solved, self._solve = self._solve, None
            if solved.result is None:
                text = f"solving positions failed: {solved.error}"
                self._submit(inputs.Notice(self._now(), "alarm", "solver", text))
                self._solve_afresh()
            else:
                self._submit(inputs.Solved(self._now(), solved.result))
        if self._replan and self._replan.done:
            replan, self._replan = self._replan, None
            self._replan_error = replan.error
            if replan.result:
                self._submit(inputs.Proposed(self._now(), replan.result))

    def _obey(self, command: Command) -> Answer:
        engine = self._engine
        match command:
            case commands.Edit():
                self._editor.edit(command.patch)
            case commands.Undo():
                self._editor.undo()
            case commands.UploadModel():
                self._editor.upload_model(command.quantity, command.data)
            case commands.UploadBackground():
                self._editor.upload_background(command.data)
            case commands.SolveAfresh():
                self._solve_afresh()
            case commands.Acknowledge():
                self._submit(inputs.Acknowledged(self._now(), command.event))
            case commands.Replan():
                if self._replan:
                    raise ValueError("a replan is already running")
                self._replan, self._replan_error = Job(Problem.of(engine, command).solve), ""
                self._replans += 1
                self._withdraw()
            case commands.CancelReplan():
                self._cancel_replan("")
            case commands.AcceptPlan():
                if not engine.state.proposal:
                    raise ValueError("there is no proposal to accept")
                self._set_targets(_targets(engine.state.proposal))
                self._withdraw()
            case commands.DiscardPlan():
                self._withdraw()
            case commands.UndoPlan():
                if not engine.state.targets.earlier:
                    raise ValueError("there is no accepted plan to undo")
                self._set_targets(engine.state.targets.earlier[-1])
            case _:
                return queries.answer(command, engine, engine.recorder, self._now())
        return None

    def _set_targets(self, targets: dict[str, XY]) -> None:
        patch = difference(self._engine.survey.layout.targets, targets)
        self._editor.edit({"targets": patch if targets else None})

    def _withdraw(self) -> None:
        if self._engine.state.proposal:
            self._submit(inputs.Proposed(self._now(), None))

    def _solve_afresh(self) -> None:
        self._cancel_solve()
        self._submit(inputs.Restarted(self._now()))

    def _cancel_replan(self, reason: str) -> None:
        if self._replan:
            self._replan.cancel()
            self._replan, self._replan_error = None, reason

    def _cancel_solve(self) -> None:
        if self._solve:
            self._solve.cancel()
        self._solve = None


def _cold_solve(solve: Callable[[], Floats], _progress: Progress) -> bytes:
    return solve().tobytes()


def _targets(proposal: Proposal) -> dict[str, XY]:
    """A site for a node yet to be added is called `new 1`, `new 2` and so on."""
    new = (f"new {number}" for number in range(1, len(proposal.moves) + 1))
    return {move.node or next(new): move.target for move in proposal.moves if move.target}
