"""Making candidates and putting each through validation: the aligned one first, as it is free."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace

from agent.learning import candidates, shell, validation
from agent.learning.asking import judge
from agent.learning.candidates import Draft, Evidence
from agent.learning.drafter import Drafter
from agent.learning.performer import Performer, request_of
from agent.learning.procedure import SHELL, Procedure, Step
from agent.learning.remembered import remembered
from agent.learning.replay import replay
from agent.learning.results import Stop, digest
from agent.learning.runs import Called
from agent.learning.shelf import world_of
from agent.learning.text import facts
from agent.learning.tracing import Pattern
from agent.learning.validation import Asked, Refused
from agent.messages import ToolCall
from agent.safety.sandbox.sandbox import Kind, Sandbox
from agent.tool import Effect
from agent.turn import Turn
from profiles.errors import HermesError
from profiles.store.database import StoreError
from profiles.store.outbox import DAY

REPAIRS = 2
DRAFTS_A_MONTH = 3
REST_DAYS = 7
MIN_SHARED_FACTS = 1 / 3
ROUTED = 2000


class NotNow(Refused):
    """No other draft would do better, and the same one may pass another day."""


class Trials:
    def __init__(self, performer: Performer, sandbox: Sandbox, turn: Turn) -> None:
        self.turn = turn  # has the rights, and draws on the budget, of the person who last asked
        self.db, self.profile = performer.household.db, turn.profile.name
        self.world = world_of(turn.profile, turn.started_at)
        self._performer, self._sandbox = performer, sandbox

    async def outline(self, pattern: Pattern) -> Procedure:
        """The pattern's steps with their effects and pins, if they are fit to be learned."""
        runs, outline = [lesson.run for lesson in pattern.lessons], pattern.outline
        steps = [
            await self._declared(step, [run.steps[place] for run in runs])
            for place, step in enumerate(outline.steps)
        ]
        outline = replace(outline, steps=tuple(steps))
        redact = self._performer.household.redact
        await asyncio.to_thread(validation.check_steps, outline, pattern.lessons, redact)
        praised = any(run.outcome == "success" for run in runs)
        if not praised and not outline.reads_only:
            raise Refused("it has effects, and nobody has marked one of its runs as right")
        if praised and any(step.tool == SHELL for step in steps):
            try:
                await self._performer.dry_run(self.turn, await self._pinned(outline))
            except Stop:  # so a command of it does more than read, after all
                outline = replace(outline, steps=tuple(map(_unconfined, steps)))
                await asyncio.to_thread(validation.check_steps, outline, pattern.lessons, redact)
        return outline

    async def check_routing(self, outline: Procedure, family: set[str]) -> None:
        rows = await self.db.all(
            """SELECT input, path, route = 'match', procedure FROM records
               WHERE profile = $1 AND usable AND routine = '' AND path <> '' AND route <> 'fallback'
               ORDER BY id DESC LIMIT $2""",
            *(self.profile, ROUTED),
        )
        own = (row for row in rows if not (row[2] and row[3] in family))
        history = [Asked(row[0], row[1], served=bool(row[2])) for row in own]
        await asyncio.to_thread(validation.check_routing, outline, history, self.world)

    async def best(self, evidences: Sequence[Evidence]) -> Procedure | None:
        """The first candidate to pass. None if there is nothing new to say."""
        refusal = Refused("its replies take nothing from its results")
        for evidence in evidences:
            if draft := await asyncio.to_thread(candidates.aligned, evidence):
                try:
                    return await self._validated(evidence, draft)
                except NotNow:
                    raise
                except Refused as refused:
                    refusal = refused
        # Only the same reply shows that requests in other words were the same request.
        if evidences[-1].pattern.reworded or not candidates.draws_on_results(evidences[-1]):
            raise refusal
        return await self._drafted(evidences[-1])

    async def _pinned(self, procedure: Procedure) -> Procedure:
        return replace(procedure, remembered=await remembered(self.turn.profile, procedure))

    async def _declared(self, step: Step, calls: Sequence[Called]) -> Step:
        call = ToolCall("", step.tool, json.dumps(calls[0].arguments))
        try:
            invocation = self._performer.toolbox.registry.prepare(call, self.turn)
        except HermesError:
            raise Refused(f"{step.tool} cannot be called in that way any more") from None
        effect = invocation.action.effect
        if invocation.action.lasting and effect is Effect.WRITE:
            raise Refused("it changes what later prompts say")
        if step.tool == SHELL and not any(each.untrusted for each in calls):  # it used no network
            reads = await asyncio.to_thread(shell.seems_to_read, invocation.action.command)
            if reads and await self._sandbox.kind() is not Kind.NONE:
                effect = Effect.READ
        return replace(step, effect=effect, pin=self._performer.pin(step.tool))

    async def _drafted(self, evidence: Evidence) -> Procedure | None:
        key = self.profile, digest(evidence.pattern.outline.trigger), self.turn.started_at
        earlier = await self.db.all(
            """SELECT began_at, passed FROM drafts
               WHERE profile = $1 AND subject = $2 AND began_at > $3""",
            *(*key[:2], key[2] - 30 * DAY),
        )
        resting = any(not row[1] and row[0] > key[2] - REST_DAYS * DAY for row in earlier)
        if resting or len(earlier) >= DRAFTS_A_MONTH:
            return None
        # Noted first, so that a crash cannot make it free.
        await self.db.execute("INSERT INTO drafts VALUES ($1, $2, $3, TRUE)", *key)
        drafter, fault = Drafter(self._performer.gate, self.turn, evidence), ""
        where = "WHERE profile = $1 AND subject = $2 AND began_at = $3"
        for _ in range(1 + REPAIRS):
            try:
                return await self._validated(evidence, await drafter.draft(fault))
            except (NotNow, StoreError):
                raise
            except Refused as refused:
                fault = str(refused)
            except HermesError as error:
                if not self.turn.spending.model_calls:
                    await self.db.execute(f"DELETE FROM drafts {where}", *key)
                raise NotNow(f"the model could not be asked: {str(error).rstrip('.')}") from None
        await self.db.execute(f"UPDATE drafts SET passed = FALSE {where}", *key)
        raise Refused(fault)

    async def _validated(self, evidence: Evidence, draft: Draft) -> Procedure:
        def on_the_records() -> Procedure:
            candidate, lessons = candidates.assemble(evidence, draft), evidence.pattern.lessons
            validation.check_reply(candidate, lessons)
            validation.check_replay(candidate, lessons)
            validation.check_mutations(candidate, evidence.hidden)
            return candidate

        candidate = await self._pinned(await asyncio.to_thread(on_the_records))
        try:
            await self._performer.dry_run(self.turn, candidate)
        except Stop as stop:
            raise NotNow(f"in a dry run, {stop}") from None
        if candidate.judge is not None and (wanted := candidates.borrowed(evidence.hidden)):
            execution = replay(candidate, evidence.hidden)
            request = request_of(execution)
            gate, material = self._performer.gate, execution.material(request)
            written = await judge(gate, self.turn, candidate, request, material)
            if len(wanted & facts(written)) < MIN_SHARED_FACTS * len(wanted):
                raise Refused("on a recorded run, its judging step left out most of the facts")
        return candidate


def _unconfined(step: Step) -> Step:
    return replace(step, effect=Effect.IRREVERSIBLE) if step.tool == SHELL else step
