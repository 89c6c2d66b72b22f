"""/learned, /right, /wrong and /redo."""

import functools
from dataclasses import dataclass
from typing import Any

from agent.history.store import History
from agent.learning import service
from agent.learning.procedure import savings
from agent.learning.procedure.findings import findings_of
from agent.learning.procedure.store import ProcedureStore
from agent.messages import UserMessage
from agent.records import REDO, last_delivered, rate
from gateway.commands.registry import Command, CommandCall, ModelUse, Response
from profiles.base.errors import HermesError
from profiles.base.text import verbatim
from profiles.content import Button
from profiles.context import HomeContext
from profiles.people.identity import Identity
from profiles.store.database import Row, Transaction

ALREADY_DONE = "[What its calls have done stays done. Do not do it a second time.]"
MAX_LISTED = 10
USAGE = "Send /learned, or /learned show, approve, suspend, rollback or delete, and a name."

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class LearningCommands:
    """The chat commands that list procedures, change them, and rate answers."""

    ctx: HomeContext

    def commands(self) -> list[Command]:
        return [
            Command(
                "learned",
                "List the learned procedures, or change one",
                self._learned,
                model_use=dict.fromkeys(("", "list", "show"), ModelUse.READ_UNTRUSTED)
                | {"suspend": ModelUse.CHANGE},
            ),
            Command("right", "Mark the last answer as right", self._right),
            Command("wrong", "Mark the last answer as wrong", self._wrong),
            Command("redo", "Have the agent answer, in place of a procedure", self._redo),
        ]

    async def _learned(self, call: CommandCall) -> str | Response:
        db, profile = self.ctx.db, call.turn.profile.name
        match call.arguments.lower().split():
            case [] | ["list"]:
                return _listing(
                    await service.list_procedures(db, profile),
                    await findings_of(db, profile),
                    await savings.by_day(db, profile),
                )
            case ["show", wanted]:
                store = ProcedureStore(db, profile)
                return service.describe(await service.find_version(store, wanted))
            case ["approve" | "suspend" | "rollback" | "delete" as verb, wanted]:

                async def write(tx: Transaction) -> str:
                    procedures = service.ProcedureService(tx, profile)
                    if verb == "approve":
                        return await procedures.approve(wanted, call.turn.identity.person)
                    acts = {
                        "suspend": procedures.suspend,
                        "rollback": procedures.rollback,
                        "delete": procedures.delete,
                    }
                    return await acts[verb](wanted)

                return Response(write=write)
        raise HermesError(USAGE)

    async def _right(self, call: CommandCall) -> Response:
        who = call.turn.identity
        run = (await self._last_answer(who))["run"]
        write = functools.partial(rate, run=run, person=who.person, thumb=1)
        return Response("Marked as right.", write=write)

    async def _wrong(self, call: CommandCall) -> Response:
        who = call.turn.identity
        last = await self._last_answer(who)
        write = functools.partial(rate, run=last["run"], person=who.person, thumb=-1)
        if last["route"] not in ("match", "reads"):
            return Response("Marked as wrong. I will learn nothing from that answer.", write=write)
        redo = Button("Ask the agent", f"/redo {last['run']}")
        buttons = [redo] if last["kind"] == "chat" else []
        return Response(
            "Marked as wrong, and its procedure is suspended.", buttons=buttons, write=write
        )

    async def _last_answer(self, who: Identity) -> Row:
        if (last := await last_delivered(self.ctx.db, who)) is None:
            raise HermesError("There is no answer here to mark.")
        return last

    async def _redo(self, call: CommandCall) -> Response:
        history, session = History(self.ctx.db, call.turn.profile), call.turn.session
        last = None if session is None else await history.last_turn(session)
        if session is None or last is None or not last[1]:
            raise HermesError("There is no message to answer again.")
        run, ask = last[0], [UserMessage(REDO), *last[1]]
        if call.arguments.startswith("inbox:") and call.arguments != run:  # a button names its turn
            raise HermesError("That is no longer the last answer. `/redo` asks about the last one.")
        if not await service.only_read(self.ctx.db, run):
            # The agent must see what has been done already.
            return Response(ask=[UserMessage(REDO), UserMessage(ALREADY_DONE), *last[1]])
        return Response(ask=ask, write=functools.partial(history.undo, session=session, run=run))


def _listing(rows: Rows, findings: Rows, days: Rows) -> str:
    parts = [_described(row) for row in rows] or [
        "I have learned no procedure yet. It takes two requests that need the same calls."
    ]
    refusals = [each for each in findings if each["kind"] == "not learned"][:MAX_LISTED]
    parts += [f"Not learned: {verbatim(each['subject'])}\n{each['text']}" for each in refusals]
    if rows:
        calls, tokens = (sum(day[key] for day in days) for key in ("calls_saved", "tokens_saved"))
        parts.append(
            f"Total saved, after subtracting wasted reads: {calls:,} calls, {tokens:,} tokens."
        )
        parts.append(USAGE.replace("/learned, or ", ""))
    return "\n\n".join(parts)


def _described(row: dict[str, Any]) -> str:
    state = f"{row['state']}, because {row['reason']}" if row["reason"] else row["state"]
    why = row["why_not_stored"] if row["state"] == "live" else ""
    lines = [
        f"**{row['name']}** v{row['version']} (`{row['code']}`): {state}",
        verbatim(row["asked_as"][:200]),
        f"Answers by: {row['answers_by']}."
        + (f" The model was called because {why}." if why else ""),
        f"Reads first: {row['reads_first']}. Stored replies: {row['stored_replies']}. "
        f"Wasted reads: {row['wasted_reads']}.",
        f"Saved: {row['calls_saved']:,} calls, {row['tokens_saved']:,} tokens.",
    ]
    return "\n".join(lines)
