"""The executor of a procedure's steps. Each goes through the tool executor, like the agent's."""

import itertools
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agent.executor import ToolExecutor
from agent.learning.procedure import shell
from agent.learning.procedure.interpreter import Execution, RunContext, StepCall
from agent.learning.procedure.model import SHELL, Procedure, ProcedureStep
from agent.learning.procedure.results import ProcedureStopped, digest
from agent.messages import AssistantMessage, ToolCall, ToolResult
from agent.records import STEP_CALL
from agent.registry import USE_TOOL
from agent.safety.policy import assess
from agent.tool import Effect, Invocation
from agent.turn import StepConstraints, Turn
from profiles.base.errors import HermesError
from profiles.context import HomeContext


class ToolChanged(ProcedureStopped):
    def __init__(self) -> None:
        super().__init__("a tool's parameters or effects have changed")


class StepFailed(ProcedureStopped):
    """A call failed as the agent's own would have, and its result says why."""


@dataclass(frozen=True)
class ProcedureExecutor:
    """The runner of a procedure's tool calls. Each method may raise ProcedureStopped."""

    ctx: HomeContext
    tool_executor: ToolExecutor

    async def run_in_turn(
        self, turn: Turn, execution: Execution, steps: Sequence[ProcedureStep]
    ) -> None:
        """The calls join the turn's messages. Reads that need no result run side by side."""
        while steps:
            reading = steps[0].effect is Effect.READ
            ready = itertools.takewhile(execution.is_ready, steps) if reading else steps[:1]
            calls = [execution.call(step) for step in ready]
            made = [self._as_listed(turn, self._prepared(turn, call).call) for call in calls]
            turn.messages.append(AssistantMessage("", tuple(made)))
            await run_constrained(self.tool_executor, turn, _constraints(calls))
            results = {call.id: result for call, result in turn.exchanges()}
            for call, each in zip(calls, made, strict=True):
                _add_result(execution, call.step, results[each.id])
            steps = steps[len(calls) :]

    async def read_outside_turn(
        self, turn: Turn, execution: Execution, step: ProcedureStep
    ) -> ToolResult:
        """Make one read outside the turn's messages."""
        invocation = self._prepared(turn, execution.call(step))
        result = await self.tool_executor.read(invocation.call, invocation.context.turn)
        _add_result(execution, step, result)
        return result

    async def dry_run(
        self, turn: Turn, procedure: Procedure, values: Mapping[str, str]
    ) -> tuple[int, str]:
        """Try its reads, as far as they stay on this machine. Returns which failed, and why."""
        execution = Execution(procedure, values, context_of(turn))
        for place, step in enumerate(itertools.takewhile(lambda s: not s.online, procedure.reads)):
            try:
                if self._prepared(turn, execution.call(step)).action.operation == "web":
                    break
                await self.read_outside_turn(turn, execution, step)
            except ProcedureStopped as stop:
                return place, str(stop)
        return 0, ""

    def pin(self, turn: Turn, tool: str) -> str:
        schema = self.tool_executor.registry.schema(tool, turn.identity.profile)
        return digest(dict(schema.parameters))

    def _prepared(self, turn: Turn, call: StepCall) -> Invocation:
        step, registry = call.step, self.tool_executor.registry
        if not registry.is_granted(step.tool, turn):
            raise ProcedureStopped(f"{step.tool} cannot be used here")
        if step.runs_offline and not shell.only_reads(call.arguments["command"]):
            raise ProcedureStopped("its command may do more than read")
        if step.pin != self.pin(turn, step.tool):
            raise ToolChanged
        confined = replace(turn)  # a copy, since other calls may be running beside this one
        confined.step_constraints = _constraints([call])
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        try:
            made = ToolCall(STEP_CALL + secrets.token_hex(6), step.tool, arguments)
            invocation = registry.prepare(made, confined)
        except HermesError:
            raise ProcedureStopped("a tool does not take a value") from None
        if invocation.action.effect is not step.effect:
            raise ToolChanged
        found = assess(invocation, self.ctx.settings)
        if step.effect is Effect.READ and (found.refusal or found.confirmations or found.dangers):
            # Nobody is asked to approve a guess.
            raise ProcedureStopped("a read would be refused or asked about")
        return invocation

    def _as_listed(self, turn: Turn, call: ToolCall) -> ToolCall:
        """The call as the model would write it: a provider may refuse a tool that is not listed."""
        if any(tool.name == call.name for tool in self.tool_executor.registry.offered(turn)):
            return call
        wrapped = {"name": call.name, "arguments": json.loads(call.arguments)}
        return ToolCall(call.id, USE_TOOL.name, json.dumps(wrapped, ensure_ascii=False))


def context_of(turn: Turn) -> RunContext:
    return RunContext(turn.started_at, turn.profile.zone, str(turn.identity.address))


async def run_constrained(tools: ToolExecutor, turn: Turn, constraints: StepConstraints) -> None:
    turn.step_constraints = constraints
    try:
        await tools.run_open_calls(turn)
    finally:
        turn.step_constraints = None


def _constraints(calls: Sequence[StepCall]) -> StepConstraints:
    commands = {call.arguments["command"]: call for call in calls if call.step.tool == SHELL}
    return StepConstraints(
        read_only=calls[0].step.effect is Effect.READ,
        words={command: call.words for command, call in commands.items()},
        online=frozenset(command for command, call in commands.items() if call.step.online),
    )


def _add_result(execution: Execution, step: ProcedureStep, result: ToolResult) -> None:
    if step.runs_offline and shell.was_blocked_by_sandbox(result.text):
        raise ProcedureStopped("a command ran read-only and offline, and needs more")
    if result.failed:
        raise StepFailed("a step failed")
    execution.add_result(result.text)
