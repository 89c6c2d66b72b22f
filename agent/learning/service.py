"""The service behind /learned, `hermes learning` and the console's page of procedures."""

import json
from dataclasses import dataclass
from typing import Any

from agent.learning.procedure import runs, savings, store
from agent.learning.procedure.model import SHELL, Procedure
from agent.learning.procedure.store import (
    ACTIVE,
    ROLLED_BACK,
    ProcedureStore,
    Version,
    change_state,
    recall_earlier,
    updating,
)
from agent.records import LEARNED_TOPIC
from agent.safety.approvals import as_code
from profiles.base.errors import HermesError
from profiles.content import Button
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.store.database import Queries, Transaction
from profiles.store.outbox import OutboxMessage

CODE_LENGTH = 8


async def list_procedures(db: Queries, profile: str) -> list[dict[str, Any]]:
    """A row for each version that is not retired. What is saved is by name, over all versions."""
    saved = await savings.by_name(db, profile)
    thumbs = await runs.outcomes(db, profile)
    rows = []
    for version in await ProcedureStore(db, profile).current():
        procedure, stats = version.procedure, version.stats
        up, down = (thumbs.get((version.id, outcome), 0) for outcome in ("success", "failure"))
        # An answer that nothing checked, and nobody rated, counts for neither side.
        good, bad = stats.agreements + up, stats.disagreements + stats.failed_checks + down
        net = saved.get(procedure.name, {})
        rows.append(
            {
                "name": procedure.name,
                "version": procedure.version,
                "code": version.id[:CODE_LENGTH],
                "state": version.state,
                "reason": version.reason,
                "description": procedure.description,
                "asked_as": procedure.example if procedure.for_job else procedure.trigger,
                "job": procedure.trigger.partition("/")[0] if procedure.for_job else None,
                "triggers": {} if procedure.for_job else stats.wordings,
                "needs_approval": procedure.needs_approval,
                "evidence": list(procedure.evidence),
                "validated": list(procedure.validated),
                "answers_by": _answers_by(version),
                "why_not_stored": stats.why_not_stored,
                "answers": stats.answers,
                "reads_first": stats.reads_first,
                "stored_replies": stats.answers - stats.reads_first,
                "wasted_reads": stats.wasted,
                "agreements": stats.agreements,
                "audits": stats.audits,
                "disagreements": stats.disagreements,
                "failed_checks": stats.failed_checks,
                "thumbs_up": up,
                "thumbs_down": down,
                "success_rate": round(good / (good + bad), 3) if good + bad else None,
                "checked": f"{good}/{good + bad}",
                "calls_saved": net.get("calls_saved", 0),
                "tokens_saved": net.get("tokens_saved", 0),
                "created_at": version.created_at,
            }
        )
    return sorted(rows, key=lambda row: (row["name"], -row["version"]))


def _answers_by(version: Version) -> str:
    """How it answered the last time."""
    if version.state != "live":
        return "the agent"
    if version.stats.last_was_stored:
        return "stored reply"
    return "steps first" if version.procedure.effects else "reads first"


async def find_version(db: Queries, profile: str, wanted: str) -> Version:
    """The version with that code, or else the latest of that name which is not retired."""
    versions = sorted(
        await ProcedureStore(db, profile).versions(), key=lambda v: v.state == "retired"
    )
    for version in versions:
        if wanted.casefold() in (version.id[:CODE_LENGTH], version.procedure.name):
            return version
    raise HermesError("There is no such procedure. /learned and `hermes learning` list them.")


def describe(version: Version) -> str:
    """Markdown that shows all that an approval would allow."""
    procedure = version.procedure
    title = f"**{procedure.name}**, version {procedure.version} (`{version.id[:CODE_LENGTH]}`)"
    return f"{title}: {version.state}\n\n" + as_code("\n".join(steps_of(procedure)))


def steps_of(procedure: Procedure) -> list[str]:
    lines = [f"Job: {procedure.example}" if procedure.for_job else f"Asked as: {procedure.trigger}"]
    for number, step in enumerate(procedure.steps, 1):
        given = (
            step.arguments["command"]
            if step.tool == SHELL
            else json.dumps(step.arguments, ensure_ascii=False)
        )
        lines.append(f"{number}. {step.tool} ({step.effect}): {given}")
    return lines + [
        f"{{{name}}} is {pick.json or pick.line or 'the whole'} of the result of step {pick.step}"
        for name, pick in procedure.picks.items()
        if f"{name}}}" in "".join(lines)
    ]


async def ask_for_approval(
    ctx: HomeContext, tx: Transaction, profile: str, version: Version, address: Address
) -> None:
    command = f"/learned approve {version.id[:CODE_LENGTH]}"
    why = "has effects" if version.procedure.effects else "acts after reading outside text"
    message = OutboxMessage(
        text=f"I have learned to take these steps before I ask the model. "
        f"That {why}, so it runs only if you approve it: `{command}`.\n\n{describe(version)}",
        buttons=[Button("Approve", command)],
        profile=profile,
    )
    await ctx.outbox.add(tx, address, message, f"learned:{profile}:{version.id}")


@dataclass(frozen=True)
class ProcedureService:
    """The changes that a person can make to one profile's procedures.

    Each method returns what to tell the person, or raises HermesError.
    """

    tx: Transaction
    profile: str

    async def approve(self, wanted: str, person: str) -> str:
        found = await find_version(self.tx, self.profile, wanted)
        procedure, code = found.procedure, found.id[:CODE_LENGTH]
        if procedure.needs_approval:
            if wanted.casefold() != code:
                raise HermesError(f"Approve this version by its code, {code}.\n\n{describe(found)}")
            await store.approve(self.tx, self.profile, found.id, person)
        self.tx.signal(LEARNED_TOPIC)
        async with updating(self.tx, self.profile, found.id) as version:
            if version:
                version.state, version.reason, version.stats.recent = "live", "", []
        return f"{procedure.name} is live, at version {procedure.version}."

    async def suspend(self, wanted: str) -> str:
        name = (await find_version(self.tx, self.profile, wanted)).procedure.name
        await change_state(
            self.tx, self.profile, name, (*ACTIVE, "suspended", "recalled"), "paused"
        )
        return f"{name} is suspended until you approve it again. The agent answers instead."

    async def rollback(self, wanted: str) -> str:
        found = await find_version(self.tx, self.profile, wanted)
        name = found.procedure.name
        if (earlier := await recall_earlier(self.tx, self.profile, found)) is None:
            raise HermesError(f"{name} has no earlier version that was live. Suspend it instead.")
        async with updating(self.tx, self.profile, found.id) as version:
            if version:
                version.state, version.reason = "suspended", ROLLED_BACK
        return f"{name} goes back to version {earlier}, if that passes a dry run now."

    async def delete(self, wanted: str) -> str:
        name = (await find_version(self.tx, self.profile, wanted)).procedure.name
        for version in await ProcedureStore(self.tx, self.profile).ids_named(name):
            await runs.mark_unusable(self.tx, self.profile, version)
            await store.delete(self.tx, self.profile, version)
        self.tx.signal(LEARNED_TOPIC)
        return f"{name} is deleted. New runs can teach it again: to prevent that, suspend it."
