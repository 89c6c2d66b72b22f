"""The guard: every tool call is allowed, refused or put to a person here."""

import asyncio
import json
from dataclasses import dataclass, replace
from typing import NoReturn

from agent.events import ToolStarted, Waiting
from agent.gate import ModelGate
from agent.safety import audit, instructions, judge, standing
from agent.safety.approvals import Approvals, Question, Verdict, as_code
from agent.safety.policy import Assessment, assess
from agent.safety.sandbox import Sandbox
from agent.tool import Effect, Execute, Invocation, Output
from profiles.errors import HermesError
from profiles.household import Household
from profiles.threads import in_thread

UNTRUSTED = "has lasting effects, and text that you did not write is in the conversation"
UNCONFINED = "would run with no sandbox, since this machine has none"
DENIED = "The person denied"
LEARNED = "cannot be undone, and a learned procedure is making this call"
READ_ONLY = "has effects, and read-only mode is on until a person sends /readonly off"
_SUMMARY_CHARACTERS = 200


@dataclass(frozen=True)
class Guard:
    household: Household
    sandbox: Sandbox
    gate: ModelGate

    def __call__(self, execute: Execute) -> Execute:
        async def guarded(invocation: Invocation) -> Output:
            await self.household.outlast(self._admit, invocation)
            if invocation.action.operation == "shell":
                return await self._keeping_instructions(execute, invocation)
            return await execute(invocation)

        return guarded

    async def _admit(self, invocation: Invocation) -> None:
        """Raises HermesError, in words for the model, unless the call may run."""
        assessment = await self._assess(invocation)
        if assessment.refusal:
            await self._refuse(invocation, assessment.refusal)
        await self._check_read_only(invocation)
        exposures = await self._exposures(invocation)
        reasons = [*assessment.confirmations, *exposures, *assessment.dangers]
        if not reasons:
            if invocation.action.effect is not Effect.READ:
                await self._note(invocation, "allowed", "")
            return
        if assessment.confirmations:
            await self._ask(invocation, reasons, grantable=False)
        elif await standing.covers(self.household.db, invocation):
            await self._note(invocation, "allowed", "a standing grant")
        elif not exposures and await self._judged_safe(invocation):
            await self._note(invocation, "allowed", "the judging model")
        else:
            await self._ask(invocation, reasons, grantable=True)
        await self._check_read_only(invocation)  # it may have been turned on during the wait

    async def _assess(self, invocation: Invocation) -> Assessment:
        if invocation.action.command:
            person = invocation.context.identity.person
            return await in_thread(person, assess, invocation, self.household.settings)
        return assess(invocation, self.household.settings)

    async def _check_read_only(self, invocation: Invocation) -> None:
        if invocation.action.effect is not Effect.READ:
            # The turn's own copy of the settings is as old as the turn.
            profile = await self.household.profiles.open(invocation.context.profile.name)
            if profile.settings.readonly:
                await self._refuse(invocation, READ_ONLY)

    async def _exposures(self, invocation: Invocation) -> list[str]:
        """Reasons that lie in the call's circumstances, which the judge does not see."""
        action, turn = invocation.action, invocation.context.turn
        found = [UNTRUSTED] if action.lasting and turn.untrusted else []
        if turn.bound and action.effect is Effect.IRREVERSIBLE:
            found.append(LEARNED)
        shell = action.operation == "shell"
        if shell and await self.sandbox.unconfined(turn.profile, turn.identity.role):
            found.append(UNCONFINED)
        return found

    async def _judged_safe(self, invocation: Invocation) -> bool:
        if self.household.settings.approvals.mode != "smart":
            return False
        # A resumed turn must not get a second opinion on what a person has been asked.
        if await Approvals(self.household).was_asked(_request_key(invocation)):
            return False
        return await judge.finds_safe(self.household, self.gate, invocation)

    async def _ask(self, invocation: Invocation, reasons: list[str], *, grantable: bool) -> None:
        turn, question = invocation.context.turn, _question(invocation, reasons, grantable)
        approvals = Approvals(self.household)
        if not await approvals.was_asked(question.key):
            await self._note(invocation, "asked", "; ".join(reasons))
        turn.emit(Waiting())
        parks = "approval" in turn.may_wait_for
        verdict = await approvals.ask(question, turn if parks else None)
        if not verdict.approved:
            await self._note(invocation, verdict.value, "")
            what = DENIED if verdict is Verdict.DENIED else "Nobody approved"
            raise HermesError(f"{what} this call, so it did not run. Do not try another way.")
        if verdict is not Verdict.ONCE:
            session = turn.session if verdict is Verdict.CONVERSATION else None
            call = self.household.redact(f"{invocation.tool.name} {invocation.call.arguments}")
            async with self.household.db.transaction() as tx:
                await standing.add(
                    tx, invocation, question.key, session, call[:_SUMMARY_CHARACTERS]
                )
        await self._note(invocation, "approved", verdict.value)
        turn.emit(ToolStarted(invocation.call))

    async def _refuse(self, invocation: Invocation, reason: str) -> NoReturn:
        await self._note(invocation, "refused", reason)
        raise HermesError(f"This call was refused: it {reason}. Do not try another way.")

    async def _keeping_instructions(self, execute: Execute, invocation: Invocation) -> Output:
        turn = invocation.context.turn
        before = await asyncio.to_thread(instructions.snapshot, turn.profile)
        output, report = None, ""
        try:
            output = await execute(invocation)
        finally:
            # A command that was cut off may have downloaded something.
            if turn.untrusted or output is None or output.untrusted:
                report = await asyncio.to_thread(instructions.restore, turn.profile, before)
            if report:
                await self._note(invocation, "undone", report)
        if not report:
            return output
        return replace(output, text=f"{output.text}\n[{report} Use write_file, which asks.]")

    async def _note(self, invocation: Invocation, decision: str, reason: str) -> None:
        await audit.note(self.household, invocation, decision, reason)


def _request_key(invocation: Invocation) -> str:
    # Some models reuse a call's id, so its place in the turn is part of the key.
    turn = invocation.context.turn
    place = f"{turn.key}/{len(turn.messages)}/{invocation.call.id}"
    return f"{place}/{standing.fingerprint(invocation)}"


def _question(invocation: Invocation, reasons: list[str], grantable: bool) -> Question:
    turn, values = invocation.context.turn, json.loads(invocation.call.arguments)
    command = invocation.action.command
    bare = list(values.values()) == [command]
    shown = command if bare else json.dumps(values, indent=2, ensure_ascii=False)
    asker = "May I" if turn.kind == "chat" else f"May a {turn.kind} of yours"
    choices = [Verdict.ONCE]
    if grantable:
        choices += [Verdict.CONVERSATION] * (turn.session is not None) + [Verdict.ALWAYS]
    return Question(
        key=_request_key(invocation),
        person=turn.identity.person,
        profile=turn.profile.name,
        text=f"{asker} run `{invocation.tool.name}`?\n\n{as_code(shown)}\n\n"
        f"I ask because it {', and it '.join(reasons)}.",
        address=turn.identity.address if turn.kind == "chat" else None,
        choices=tuple(choices),
        run=turn.key,
    )
