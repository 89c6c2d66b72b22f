"""The router, which runs before the agent: a procedure's reads, and perhaps its stored reply."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent.context.window import ContextBuilder
from agent.executor import ToolExecutor, close_open_calls
from agent.learning.procedure import runs
from agent.learning.procedure.interpreter import Execution
from agent.learning.procedure.results import ProcedureStopped, digest
from agent.learning.procedure.slots import paths_of
from agent.learning.routing.evidence import InsufficientEvidence, Observation, Prompt, gather
from agent.learning.routing.executor import (
    ProcedureExecutor,
    StepFailed,
    ToolChanged,
    context_of,
    run_constrained,
)
from agent.learning.routing.index import RoutingIndex
from agent.learning.routing.matcher import RouteMatch
from agent.messages import AssistantMessage, UserMessage
from agent.records import MARK, STEP_CALL
from agent.safety.approvals import was_denied
from agent.turn import FOR_ITS_PERSON, Answer, StepConstraints, Turn
from profiles.base.threads import in_thread

# The agent could make the same call without being asked, so it does not take over.
DENIED_ANSWER = Answer("I stopped at the step that you denied.")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Router:
    """The routing of one turn. It leaves these keys in the record's detail:

    steps        how many calls the procedure made
    known        whether the agent itself has used those calls for this wording, and such values
    why          why no stored reply was given
    audited      a digest of the stored reply that was held back, to compare with the agent's
    """

    executor: ProcedureExecutor
    context: ContextBuilder
    turn: Turn
    prompt: Callable[[], Awaitable[Prompt]]

    async def answer(self, index: RoutingIndex) -> Answer | None:
        """None leaves the answer to the agent, perhaps after a procedure's steps."""
        turn, route = self.turn, self.turn.routing
        try:
            match = await asyncio.to_thread(self._match, index)
        except Exception:  # the agent can answer whatever the matcher fails on
            log.exception("Cannot match a procedure", extra={"run": turn.key})
            return None
        if match is None:
            return None
        route.how, route.procedure = "reads", match.version.id
        route.withheld = frozenset({match.version.id})
        route.detail["known"] = match.known and match.checked
        await self.context.open(turn)  # its notes go before the request, as without a procedure
        try:
            reply = await self._steps(match)
        except InsufficientEvidence as reason:
            route.detail["why"] = str(reason)
            return None
        except ProcedureStopped as stop:
            return self._stopped(stop)
        finally:
            route.detail["steps"] = len(turn.exchanges())
            route.how = route.how if turn.exchanges() else "agent"
        if await turn.steer():
            return None
        route.how = "match"
        turn.messages.append(AssistantMessage(reply))
        return Answer(reply if turn.session is None else reply + MARK)

    def _match(self, index: RoutingIndex) -> RouteMatch | None:
        turn, person = self.turn, self.turn.identity.person
        if turn.job_binding:
            return index.for_job(turn.job_binding, person)
        return index.matcher(person, turn.skill).match(turn.request, paths_of(turn.profile))

    async def _steps(self, match: RouteMatch) -> str:
        turn, procedure, context = self.turn, match.version.procedure, context_of(self.turn)
        execution, person = Execution(procedure, match.values, context), turn.identity.person
        if match.version.may_act:
            await self._check_action(match)
        await self.executor.run_in_turn(turn, execution, procedure.reads)
        found = await gather(self.executor.ctx.db, turn, match, await self.prompt())
        if procedure.effects:
            if not match.checked:
                raise InsufficientEvidence("a value is new, and has no check")
            reads = Observation.of(match.values, execution.results, context)
            await in_thread(person, found.check_effects, reads)
            if await turn.steer():
                raise InsufficientEvidence("the person has said more")
            await self.executor.run_in_turn(turn, execution, procedure.effects)
        now = Observation.of(match.values, execution.results, context)
        reply = await in_thread(person, lambda: found.reply(now, only_confirms=not procedure.reads))
        if found.audit_due:
            turn.routing.detail["audited"] = digest(reply)
            raise InsufficientEvidence("an audit was due")
        return reply

    async def _check_action(self, match: RouteMatch) -> None:
        """Raises InsufficientEvidence if the agent might now omit a GET that may be an action."""
        turn, db, prompt = self.turn, self.executor.ctx.db, await self.prompt()
        if turn.job_binding:
            found = await gather(db, turn, match, prompt)
            found.check_effects(Observation.of({}, [], context_of(turn)))
        else:
            latest = await runs.latest_detail(db, turn.profile.name, match.version.id)
            if latest.get("fingerprint") != prompt.fingerprint:
                raise InsufficientEvidence("what the agent is told has changed")

    def _stopped(self, stop: ProcedureStopped) -> Answer | None:
        turn = self.turn
        if _has_denial(turn):
            turn.routing.how = "fallback"
            return DENIED_ANSWER
        turn.routing.fault = str(stop) if isinstance(stop, ToolChanged) else ""
        turn.routing.detail["why"] = str(stop)
        if turn.exchanges() and not isinstance(stop, StepFailed):
            turn.routing.how = "fallback"
            turn.messages.append(_handover(str(stop)))
        return None


def has_steps(turn: Turn) -> bool:
    replies = (each for each in turn.messages if isinstance(each, AssistantMessage))
    return any(call.id.startswith(STEP_CALL) for reply in replies for call in reply.calls)


async def resume(tool_executor: ToolExecutor, turn: Turn) -> Answer | None:
    """Resume a turn that stopped after a procedure began. None leaves it to the agent."""
    turn.routing.how = "fallback"
    if not any(call.id.startswith(STEP_CALL) for call in turn.open_calls()):
        return None
    if turn.parked and turn.parked.waits_for in FOR_ITS_PERSON:
        await run_constrained(tool_executor, turn, StepConstraints(read_only=False))
        return DENIED_ANSWER if _has_denial(turn) else None
    # The loop must not run a step: it would do so without the step's confinement.
    close_open_calls(turn)
    turn.messages.append(_handover("it was interrupted"))
    return None


def _has_denial(turn: Turn) -> bool:
    return any(was_denied(result) for _, result in turn.exchanges())


def _handover(reason: str) -> UserMessage:
    return UserMessage(
        f"[A learned procedure made the calls above, and stopped because {reason}. "
        "Finish the request yourself, and repeat no call that has had its effect.]"
    )
