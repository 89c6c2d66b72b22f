"""What learning adds to the agent: its middleware, its note, and its queue."""

import asyncio
import functools
import json
from collections.abc import Sequence
from dataclasses import replace

from agent.agent import Respond
from agent.context.window import ContextBuilder
from agent.executor import ToolExecutor
from agent.learning.induction.worker import LearningWorker
from agent.learning.procedure import runs
from agent.learning.procedure.results import digest
from agent.learning.routing.evidence import Prompt
from agent.learning.routing.executor import ProcedureExecutor
from agent.learning.routing.hints import error_of, hints_for
from agent.learning.routing.index import IndexCache, RoutingIndex
from agent.learning.routing.request import notes_in, opening_of, plain_request
from agent.learning.routing.router import Router, has_steps, resume
from agent.learning.routing.tool import procedure_tool
from agent.memory.store import Memory
from agent.messages import UserMessage
from agent.meter import ModelMeter
from agent.records import RECORDS_TOPIC, REDO, RUN_PROCEDURE
from agent.sandbox import Sandbox
from agent.tool import Execute, Invocation, Output
from agent.turn import Answer, RoutingRecord, Turn
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.store.database import StoreError
from profiles.store.queue import Dispatcher


class LearningLoop:
    """The router in front of the agent, and the worker that learns behind it."""

    def __init__(
        self,
        ctx: HomeContext,
        tool_executor: ToolExecutor,
        meter: ModelMeter,
        context: ContextBuilder,
        sandbox: Sandbox,
    ) -> None:
        self._tool_executor, self._meter, self._context = tool_executor, meter, context
        self._executor = ProcedureExecutor(ctx, tool_executor)
        self.indexes = IndexCache(ctx.db)
        self.tool = procedure_tool(self._executor, self.indexes)
        pending = functools.partial(runs.pending_profiles, ctx.db)
        worker = LearningWorker(ctx, self._executor, sandbox)
        self.dispatcher = Dispatcher(ctx.db, ctx.clock, RECORDS_TOPIC, pending, worker.process)

    def routing(self, respond: Respond) -> Respond:
        """Turn middleware that tries a learned procedure before the agent."""

        async def routed(turn: Turn) -> Answer:
            route = RoutingRecord("agent", plain_request(turn), detail={"skill": turn.skill})
            turn.routing, answer = route, None
            prompt = functools.partial(self._prompt, turn, notes_in(opening_of(turn)))
            if has_steps(turn):
                answer = await resume(self._tool_executor, turn)
            elif index := await self._index_for(turn):
                answer = await Router(self._executor, self._context, turn, prompt).answer(index)
            answer = answer or await respond(turn)
            if route.request and turn.exchanges() and "fingerprint" not in route.detail:
                await prompt()
            return answer

        return routed

    async def hints(self, turn: Turn) -> str:
        if turn.routing.procedure or (index := await self.indexes.of(turn.profile.name)) is None:
            return ""
        may_call = self._tool_executor.registry.is_granted(RUN_PROCEDURE, turn)
        return await asyncio.to_thread(hints_for, turn, index) if may_call else ""

    def add_known_fixes(self, execute: Execute) -> Execute:
        """Tool middleware that adds the known fix, if any, to an error."""

        async def execute_with_fixes(invocation: Invocation) -> Output:
            try:
                output = await execute(invocation)
            except StoreError:
                raise
            except HermesError as error:
                if fix := await self._known_fix(invocation, f"Error: {error}"):
                    raise HermesError(f"{error}{fix}") from error
                raise
            fix = await self._known_fix(invocation, output.text) if output.failed else ""
            return replace(output, text=output.text + fix) if fix else output

        return execute_with_fixes

    async def _known_fix(self, invocation: Invocation, result: str) -> str:
        if (index := await self.indexes.of(invocation.context.profile.name)) is None:
            return ""
        error = error_of(invocation.tool.name, json.loads(invocation.call.arguments), result)
        return f"\n[{index.fixes[error]}]" if error in index.fixes else ""

    async def _index_for(self, turn: Turn) -> RoutingIndex | None:
        """None if no procedure may take part in this turn."""
        fresh = turn.routing.request and opening_of(turn) == turn.messages
        if not fresh or not (index := await self.indexes.of(turn.profile.name)):
            return None
        if UserMessage(REDO) in turn.messages:
            turn.routing.withheld = frozenset(index.versions)
            return None
        return index if index.versions else None

    async def _prompt(self, turn: Turn, opening_notes: Sequence[str]) -> Prompt:
        """Read what the agent is told, and put its fingerprint in the turn's record."""
        layers = await self._context.read_layers(turn)
        written = [layers["identity"], layers["workspace"], turn.instructions, *opening_notes]
        written += notes_in(turn.messages[len(opening_of(turn)) :])
        written += [entry.line for entry in await Memory(turn.profile).entries()]
        model = self._meter.model_name(turn) or self._meter.models.names[0]
        tools = sorted(self._tool_executor.registry.granted(turn))
        speaker = turn.identity.person, str(turn.identity.address), str(turn.profile.zone)
        prompt = Prompt(digest(layers, written, model, tools, speaker), "\n".join(written))
        turn.routing.detail["fingerprint"] = prompt.fingerprint
        return prompt
