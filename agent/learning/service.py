"""The service behind /learned, `hermes learning` and the console's page of procedures."""

import json
from typing import Any

from agent.learning.procedure import runs, savings
from agent.learning.procedure.model import SHELL, Procedure
from agent.learning.procedure.store import ProcedureEditor, ProcedureStore
from agent.learning.procedure.version import ACTIVE, ROLLED_BACK, Version
from agent.records import CORRECTED, REJECTED
from agent.safety.approvals import as_code
from profiles.base.errors import HermesError
from profiles.content import Button
from profiles.store.database import Queries, Transaction
from profiles.store.outbox import OutboxMessage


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
                "code": version.code,
                "state": version.state,
                "reason": version.reason,
                "description": procedure.description,
                "asked_as": procedure.example if procedure.for_job else procedure.trigger,
                "job": procedure.job_id,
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


async def find_version(store: ProcedureStore, wanted: str) -> Version:
    """The version with that code, or else the latest of that name which is not retired."""
    for version in sorted(await store.versions(), key=lambda each: each.state == "retired"):
        if wanted.casefold() in (version.code, version.procedure.name):
            return version
    raise HermesError("There is no such procedure. /learned and `hermes learning` list them.")


async def only_read(db: Queries, run: str) -> bool:
    """Whether the run is known to have changed nothing, so that it can simply be made again."""
    if (record := await runs.by_key(db, run)) is None or record["route"] != "match":
        return bool(record and record["calls"] == "[]")
    version = await ProcedureStore(db, record["profile"]).get(record["procedure"])
    return bool(version and not version.procedure.needs_approval and not version.may_act)


def describe(version: Version) -> str:
    """Markdown that shows all that an approval would allow."""
    procedure = version.procedure
    title = f"**{procedure.name}**, version {procedure.version} (`{version.code}`)"
    return f"{title}: {version.state}\n\n{steps_of(procedure)}"


def steps_of(procedure: Procedure) -> str:
    lines = [f"Job: {procedure.example}" if procedure.for_job else f"Asked as: {procedure.trigger}"]
    for number, step in enumerate(procedure.steps, 1):
        given = json.dumps(step.arguments, ensure_ascii=False)
        given = step.arguments["command"] if step.tool == SHELL else given
        lines.append(f"{number}. {step.tool} ({step.effect}): {given}")
    for name, pick in procedure.used_picks.items():
        part = pick.json or pick.line or "the whole"
        lines.append(f"{{{name}}} is {part} of the result of step {pick.step}")
    return as_code("\n".join(lines))


def approval_request(profile: str, version: Version) -> OutboxMessage:
    command = f"/learned approve {version.code}"
    why = "has effects" if version.procedure.effects else "acts after reading outside text"
    text = (
        "I have learned to take these steps before I ask the model. "
        f"That {why}, so it runs only if you approve it: `{command}`.\n\n{describe(version)}"
    )
    return OutboxMessage(text=text, buttons=[Button("Approve", command)], profile=profile)


class ProcedureService:
    """The changes that a person can make. Each returns what to tell them, or raises HermesError."""

    def __init__(self, tx: Transaction, profile: str) -> None:
        self._store = ProcedureEditor(tx, profile)

    async def approve(self, wanted: str, person: str) -> str:
        version = await find_version(self._store, wanted)
        if version.procedure.needs_approval:
            if wanted.casefold() != (code := version.code):
                steps = describe(version)
                raise HermesError(f"Approve this version by its code, {code}.\n\n{steps}")
            await self._store.approve(version, person)
        return await self._activate(version)

    async def suspend(self, wanted: str) -> str:
        name = (await find_version(self._store, wanted)).procedure.name
        await self._store.change_state(name, (*ACTIVE, "suspended"), "paused")
        return f"{name} is suspended until you approve it again. The agent answers instead."

    async def rollback(self, wanted: str) -> str:
        found = await find_version(self._store, wanted)
        for version in await self._store.named(name := found.procedure.name):
            old, new = version.procedure, found.procedure
            was_live = version.approvers or not old.needs_approval
            fit = was_live and version.reason not in (CORRECTED, REJECTED, ROLLED_BACK)
            if fit and old.version < new.version and old.job_binding == new.job_binding:
                found.state, found.reason = "retired", ROLLED_BACK
                await self._store.save(found)
                undo = f"To undo this, send `/learned approve {found.code}`."
                return f"{await self._activate(version)} {undo}"
        raise HermesError(f"{name} has no earlier version to go back to. Suspend it instead.")

    async def delete(self, wanted: str) -> str:
        name = (await find_version(self._store, wanted)).procedure.name
        for version in await self._store.named(name):
            await runs.mark_unusable(self._store.db, self._store.profile, version.id)
            await self._store.delete(version)
        return f"{name} is deleted. New runs can teach it again: to prevent that, suspend it."

    async def _activate(self, version: Version) -> str:
        version.activate()
        await self._store.save(version)
        return f"{version.procedure.name} is live, at version {version.procedure.version}."
