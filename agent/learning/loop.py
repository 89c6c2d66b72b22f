"""The learning loop, as the rest of the product sees it.

Most turns need none of it, so its parts are imported only once a profile has something to learn.
"""

import asyncio
import functools
import importlib
import json
from dataclasses import replace
from typing import TYPE_CHECKING

from agent.core import Respond
from agent.gate import ModelGate
from agent.messages import AssistantMessage, UserMessage
from agent.records import RECORDS_TOPIC, REDO, RUN_PROCEDURE, STEP_CALL
from agent.safety.sandbox import Sandbox
from agent.tool import Action, Arguments, Effect, Execute, Invocation, Output, Tool, ToolContext
from agent.toolbox import Toolbox, close_open_calls
from agent.tools.delegation import CHILD
from agent.turn import Answer, RoutingRecord, Turn
from profiles.errors import HermesError
from profiles.household import Household
from profiles.store.database import StoreError
from profiles.store.queue import Dispatcher

if TYPE_CHECKING:
    from agent.learning.performer import Performer
    from agent.learning.shelf import Shelf

MAX_SHELVES = 256


class RunProcedure(Arguments):
    name: str
    values: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it


class Shelves:
    """Each profile's shelf, kept until `stale` is set."""

    def __init__(self, household: Household) -> None:
        self._db = household.db
        self.stale = asyncio.Event()
        self.stale.set()
        self._loading = asyncio.Lock()
        self._shelves: dict[str, Shelf] = {}
        self._learners: set[str] = set()

    async def of(self, profile: str) -> "Shelf | None":
        """None, at no cost, if the profile has learned nothing."""
        async with self._loading:
            if self.stale.is_set():
                await self._start_over()
            if profile in self._learners and profile not in self._shelves:
                from agent.learning.shelf import Shelf

                if len(self._shelves) >= MAX_SHELVES:
                    del self._shelves[next(iter(self._shelves))]
                self._shelves[profile] = await Shelf.load(self._db, profile)
            return self._shelves.get(profile)

    async def _start_over(self) -> None:
        self.stale.clear()
        try:
            rows = await self._db.all(
                """SELECT profile FROM procedures
                   UNION SELECT profile FROM findings WHERE kind = 'fix'
                   UNION SELECT profile FROM reactions JOIN records USING (run)"""
            )
        except BaseException:
            self.stale.set()
            raise
        self._learners, self._shelves = {row[0] for row in rows}, {}


class Learning:
    def __init__(
        self, household: Household, toolbox: Toolbox, gate: ModelGate, sandbox: Sandbox
    ) -> None:
        self._household, self._toolbox, self._gate = household, toolbox, gate
        self._sandbox = sandbox
        self.shelves = Shelves(household)
        db, clock = household.db, household.clock
        self.dispatcher = Dispatcher(db, clock, RECORDS_TOPIC, self._waiting, self._evolve)

    def routing(self, respond: Respond) -> Respond:
        """The policy in front of the agent."""

        async def routed(turn: Turn) -> Answer:
            return await self._route(turn) or await respond(turn)

        return routed

    async def hints(self, turn: Turn) -> str:
        if (shelf := await self.shelves.of(turn.profile.name)) is None:
            return ""
        from agent.learning.hints import hints_for

        may_call = RUN_PROCEDURE in self._toolbox.registry.granted(turn)
        return hints_for(turn, shelf) if may_call else ""

    def offering_fixes(self, execute: Execute) -> Execute:
        """A tool policy: an error that has a known fix comes with it."""

        async def policy(invocation: Invocation) -> Output:
            try:
                output = await execute(invocation)
            except StoreError:
                raise
            except HermesError as error:
                if fix := await self._fix(invocation, f"Error: {error}"):
                    raise HermesError(f"{error}{fix}") from error
                raise
            if not output.failed:
                return output
            return replace(output, text=output.text + await self._fix(invocation, output.text))

        return policy

    def tool(self) -> Tool[RunProcedure]:
        async def run(arguments: RunProcedure, context: ToolContext) -> Output:
            from agent.learning.calling import call_by_name

            if (shelf := await self.shelves.of(context.profile.name)) is None:
                raise HermesError("No procedure has been learned here yet.")
            name, values = arguments.name, arguments.values
            return await call_by_name(self._performer, shelf, context.turn, name, values)

        return Tool(
            name=RUN_PROCEDURE,
            description="Run a learned procedure, with values for its slots.",
            arguments=RunProcedure,
            handler=run,
            action=Action(Effect.READ),
            rare=True,
        )

    @functools.cached_property
    def _performer(self) -> "Performer":
        from agent.learning.performer import Performer

        return Performer(self._household, self._toolbox, self._gate)

    async def _route(self, turn: Turn) -> Answer | None:
        redo = UserMessage(REDO) in turn.messages
        turn.route = RoutingRecord("agent", _lone_request(turn))
        replies = [each for each in turn.messages if isinstance(each, AssistantMessage)]
        if replies and any(call.id.startswith(STEP_CALL) for call in replies[-1].calls):
            from agent.learning.router import handover

            # The loop must not run a step: it would do so without the step's confinement.
            close_open_calls(turn)
            turn.messages.append(handover("it was interrupted"))
            turn.route.how = "fallback"
        if replies or not (_is_asked(turn) or turn.routine):
            return None
        if (shelf := await self.shelves.of(turn.profile.name)) is None or not shelf.versions:
            return None
        from agent.learning.router import Router

        return await Router(self._performer).answer(turn, shelf, redo=redo)

    async def _fix(self, invocation: Invocation, result: str) -> str:
        if (shelf := await self.shelves.of(invocation.context.profile.name)) is None:
            return ""
        from agent.learning.hints import error_of

        error = error_of(invocation.tool.name, json.loads(invocation.call.arguments), result)
        return f"\n[{shelf.fixes[error]}]" if error in shelf.fixes else ""

    async def _waiting(self) -> list[str]:
        rows = await self._household.db.all(
            """SELECT profile FROM records WHERE pending
               UNION SELECT profile FROM procedures WHERE state = 'recalled'"""
        )
        return [row[0] for row in rows]

    async def _evolve(self, profile: str) -> None:
        # In a thread, so that no turn waits for the imports.
        module = await asyncio.to_thread(importlib.import_module, "agent.learning.evolution")
        await module.evolve(self._performer, self._sandbox, profile)


def _is_asked(turn: Turn) -> bool:
    """In a chat, or as a task of the board that has the same tools and files as a chat."""
    like_a_chat = turn.only_tools is None and turn.profile.workplace is None
    task = turn.kind == "task" and CHILD not in turn.key and like_a_chat
    return task or turn.session is not None


def _lone_request(turn: Turn) -> str:
    """The request, unless it came with a file, a quotation, a skill or a second message."""
    if any(not isinstance(message, UserMessage) for message in turn.messages):
        return ""
    if turn.routine:
        return turn.request
    match [message for message in turn.messages if message != UserMessage(REDO)]:
        case [UserMessage(images=()) as said] if _is_asked(turn):
            attached = "\n\n[" in said.text or (said.untrusted and turn.identity.private)
            return "" if attached else turn.request
    return ""
