"""Running a procedure's steps for real. Each passes the toolbox, like any call of the agent's."""

import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from agent.gate import ModelGate
from agent.learning.asking import judge
from agent.learning.interpreter import Call, Execution, Scene
from agent.learning.procedure import Procedure, Step
from agent.learning.promotion import CHANGED_MEMORY, CHANGED_TOOL
from agent.learning.remembered import remembered
from agent.learning.results import Stop, digest
from agent.learning.text import render
from agent.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from agent.model import ModelError
from agent.records import STEP_CALL
from agent.safety.policy import assess
from agent.tool import Effect, Invocation
from agent.toolbox import Toolbox
from agent.turn import JobBinding, Turn
from profiles.errors import HermesError
from profiles.household import Household
from profiles.store.outbox import DAY

CACHE_DAYS = 7
NEEDS_MORE = "[MORE]"  # as the judging step's prompt has it


@dataclass(frozen=True)
class Performer:
    household: Household
    toolbox: Toolbox
    gate: ModelGate

    async def in_turn(self, turn: Turn, procedure: Procedure, values: Mapping[str, str]) -> str:
        """The reply. The steps join the turn's messages, and so its journal and its history."""

        async def perform(call: Call) -> ToolResult:
            turn.messages.append(AssistantMessage("", (_tool_call(call),)))
            turn.bound = call.bound
            try:
                await self.toolbox.run_open_calls(turn)
            finally:
                turn.bound = None
            return turn.exchanges()[-1][1]

        notes = [m.text for m in turn.messages if isinstance(m, UserMessage) and m.at is None]
        execution = await self._run(turn, procedure, values, perform)
        if not execution.needs_judging:
            return execution.reply()
        material = execution.material(request_of(execution))
        if turn.routine:
            week = turn.started_at // (CACHE_DAYS * DAY)
            turn.route.digest = digest(
                turn.route.procedure, self.gate.model_name(turn), week, material
            )
            if (last := await self._if_unchanged(turn, turn.routine, procedure)) is not None:
                return last
        return await self._judge(turn, execution, material, notes)

    async def aside(
        self, turn: Turn, procedure: Procedure, values: Mapping[str, str]
    ) -> tuple[str, bool]:
        """The reply of a procedure that only reads, and whether untrusted text went into it."""
        results: list[ToolResult] = []

        async def perform(call: Call) -> ToolResult:
            results.append(await self.toolbox.read(_tool_call(call), _bound(turn, call)))
            return results[-1]

        execution = await self._run(turn, procedure, values, perform)
        # The caller does its own judging.
        judged = execution.needs_judging
        text = execution.material(request_of(execution)) if judged else execution.reply()
        return text, any(result.untrusted for result in results)

    async def dry_run(self, turn: Turn, procedure: Procedure) -> None:
        """Run its reads on its example. It ends before an effect, or a question to a person."""
        execution = Execution(procedure, procedure.example_values, _scene(turn))
        await self._check_pins(turn, procedure)
        for step in procedure.steps:
            call = execution.call(step)
            invocation = self._prepared(turn, step, call)
            if step.effect is not Effect.READ or self.would_ask(invocation):
                return
            result = await self.toolbox.read(invocation.call, invocation.context.turn)
            execution.take(step, result.text, failed=result.failed)

    def would_ask(self, invocation: Invocation) -> bool:
        found = assess(invocation, self.household.settings)
        return bool(found.confirmations or found.dangers)

    def pin(self, tool: str) -> str:
        return digest(dict(self.toolbox.registry.schema(tool).parameters))

    async def _run(
        self,
        turn: Turn,
        procedure: Procedure,
        values: Mapping[str, str],
        perform: Callable[[Call], Awaitable[ToolResult]],
    ) -> Execution:
        await self._check_pins(turn, procedure)
        execution = Execution(procedure, values, _scene(turn))
        for step in procedure.steps:
            call = execution.call(step)
            self._prepared(turn, step, call)
            result = await perform(call)
            execution.take(step, result.text, failed=result.failed)
        return execution

    async def _check_pins(self, turn: Turn, procedure: Procedure) -> None:
        granted = self.toolbox.registry.granted(turn)
        for step in procedure.steps:
            if step.tool not in granted:
                raise Stop(f"{step.tool} cannot be used here", drift=False)
            if step.pin != self.pin(step.tool):
                raise Stop(CHANGED_TOOL)
        if procedure.remembered != await remembered(turn.profile, procedure):
            raise Stop(CHANGED_MEMORY)

    def _prepared(self, turn: Turn, step: Step, call: Call) -> Invocation:
        try:
            invocation = self.toolbox.registry.prepare(_tool_call(call), _bound(turn, call))
        except HermesError:
            raise Stop("a tool does not take a value", drift=False) from None
        if invocation.action.effect is not step.effect:
            raise Stop(CHANGED_TOOL)
        return invocation

    async def _if_unchanged(
        self, turn: Turn, routine: JobBinding, procedure: Procedure
    ) -> str | None:
        """The digest is in the last run's record, which was committed with that run's report."""
        last = await self.household.db.one(
            """SELECT output, detail, outcome FROM records WHERE profile = $1 AND routine = $2
               ORDER BY id DESC LIMIT 1""",
            *(turn.profile.name, routine.key),
        )
        if last is None or last["outcome"] in ("failure", "partial"):
            return None
        if json.loads(last["detail"]).get("digest") != turn.route.digest:
            return None
        return str(last["output"] if procedure.repeats else routine.silence or last["output"])

    async def _judge(
        self, turn: Turn, execution: Execution, material: str, notes: list[str]
    ) -> str:
        try:
            text = await judge(
                self.gate, turn, execution.procedure, request_of(execution), material, notes
            )
        except ModelError:
            text = ""
        if not text:
            raise Stop("the judging step gave no reply", drift=False)
        if NEEDS_MORE in text:
            raise Stop("these results call for more than its steps", drift=False)
        return text


def request_of(execution: Execution) -> str:
    procedure = execution.procedure
    if procedure.for_job:
        return procedure.example
    return render(procedure.trigger, execution.values.__getitem__)


def _scene(turn: Turn) -> Scene:
    return Scene(turn.started_at, turn.profile.zone, str(turn.identity.address))


def _tool_call(call: Call) -> ToolCall:
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return ToolCall(STEP_CALL + secrets.token_hex(6), call.tool, arguments)


def _bound(turn: Turn, call: Call) -> Turn:
    """A copy, since the turn's other calls may be running beside this one."""
    copy = replace(turn)
    copy.bound = call.bound
    return copy
