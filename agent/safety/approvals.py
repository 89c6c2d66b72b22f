"""Asking a person for a yes or a no. A request is stored, so it outlasts a restart."""

import re
import secrets
from dataclasses import dataclass
from enum import StrEnum

from agent.parking.parked import PARKED_TOPIC
from agent.turn import Turn, TurnParked
from profiles.content import Button
from profiles.errors import HermesError
from profiles.household import Household
from profiles.identity import Address, Identity
from profiles.store.database import Queries, Row, Transaction
from profiles.store.outbox import DAY, Letter, privately

_KEPT_SECONDS = 30 * DAY
_UNANSWERED = "SELECT 1 FROM approvals WHERE key = $1 AND verdict IS NULL"


class Verdict(StrEnum):
    ONCE = "once"
    CONVERSATION = "conversation"
    ALWAYS = "always"
    DENIED = "denied"
    EXPIRED = "expired"

    @property
    def approved(self) -> bool:
        return self not in (Verdict.DENIED, Verdict.EXPIRED)


_LABELS = {
    Verdict.ONCE: "Once",
    Verdict.CONVERSATION: "This conversation",
    Verdict.ALWAYS: "Always",
}


@dataclass(frozen=True, kw_only=True)
class Question:
    key: str  # asking again under the same key finds the first request, and its verdict
    person: str  # the only one who may answer
    profile: str
    text: str  # Markdown; put whatever a model wrote through `as_code`
    address: Address | None = None  # None is the person's private chat
    choices: tuple[Verdict, ...] = (Verdict.ONCE,)
    run: str = ""  # a turn's key: the request is void once that turn has ended or been stopped


def as_code(text: str) -> str:
    """A block that the text cannot break out of, and in which nothing is invisible."""
    shown = "".join(c if c.isprintable() or c in "\n\t" else f"⟨U+{ord(c):04X}⟩" for c in text)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
    return f"{fence}\n{shown}\n{fence}"


@dataclass(frozen=True)
class Approvals:
    household: Household

    async def ask(self, question: Question, parking: Turn | None = None) -> Verdict:
        """Wait for the answer, or for the request to expire. Given a turn, park that instead."""
        db, clock = self.household.db, self.household.clock
        with db.signals.listen(_topic(question.key)) as answered:
            async with db.transaction() as tx:
                request = await tx.one("SELECT * FROM approvals WHERE key = $1", question.key)
                expires_at = request["expires_at"] if request else await self._post(tx, question)
            # An answer whose commit has failed signals too.
            while await db.one(_UNANSWERED, question.key):
                if parking and clock.now() < expires_at:
                    raise TurnParked(parking, "approval", question.key, until=expires_at)
                if not await clock.wait(answered, expires_at - clock.now()):
                    break
                answered.clear()
        rows = await db.execute(
            "UPDATE approvals SET verdict = COALESCE(verdict, $2) WHERE key = $1 RETURNING verdict",
            *(question.key, Verdict.EXPIRED.value),
        )
        return Verdict(rows[0][0]) if rows else Verdict.DENIED  # its profile was erased meanwhile

    async def was_asked(self, key: str) -> bool:
        return bool(await self.household.db.value("SELECT 1 FROM approvals WHERE key = $1", key))

    async def answer(self, tx: Transaction, who: Identity, code: str, verdict: Verdict) -> None:
        """With no code, answer the one open request. Raises HermesError if nothing is answered."""
        request = await self._find(tx, who, code)
        if verdict.approved and verdict not in request["choices"].split():
            choices = " or ".join(request["choices"].split())
            raise HermesError(f"That request takes only {choices}: `/approve {request['id']}`.")
        await tx.execute(
            "UPDATE approvals SET verdict = $2 WHERE id = $1", request["id"], verdict.value
        )
        tx.signal(_topic(request["key"]))
        tx.signal(PARKED_TOPIC)

    async def open_to(self, db: Queries, who: Identity) -> list[Row]:
        """The requests that this person can answer here: in a group, only that chat's."""
        rows = await db.all(
            """SELECT * FROM approvals WHERE person = $1 AND verdict IS NULL AND expires_at > $2
               AND NOT EXISTS (SELECT 1 FROM records WHERE records.run = approvals.run)
               ORDER BY expires_at""",
            *(who.person, self.household.clock.now()),
        )
        here = (who.address.platform, who.address.chat)
        return [row for row in rows if who.private or tuple(row["address"].split(":")[:2]) == here]

    async def _find(self, tx: Transaction, who: Identity, code: str) -> Row:
        requests = [row for row in await self.open_to(tx, who) if code in ("", row["id"])]
        if len(requests) > 1:
            codes = ", ".join(f"`{row['id']}`" for row in requests)
            raise HermesError(f"Several requests are open. Name one of them: {codes}.")
        if not requests:
            raise HermesError(
                "No such request is waiting for you. It may have expired, been answered or "
                "stopped, or be for someone else to answer."
            )
        return requests[0]

    async def _post(self, tx: Transaction, question: Question) -> float:
        now, minutes = self.household.clock.now(), self.household.settings.approvals.expire_minutes
        address, expires_at = question.address or privately(question.person), now + minutes * 60
        await tx.execute("DELETE FROM approvals WHERE expires_at < $1", now - _KEPT_SECONDS)
        code = None
        while code is None:
            code = await tx.value(
                """INSERT INTO approvals
                       (id, key, profile, person, address, run, choices, expires_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                   ON CONFLICT (id) DO NOTHING RETURNING id""",
                *(secrets.token_hex(3), question.key, question.profile, question.person),
                *(str(address), question.run, " ".join(question.choices), expires_at),
            )
        wider = f" [{'|'.join(question.choices)}]" if len(question.choices) > 1 else ""
        how = f"Answer within {minutes} min: `/approve {code}{wider}` or `/deny {code}`."
        buttons = [Button(_LABELS[each], f"/approve {code} {each}") for each in question.choices]
        letter = Letter(
            text=f"{question.text}\n\n{how}",
            buttons=[*buttons, Button("Deny", f"/deny {code}")],
            profile=question.profile,
        )
        await self.household.outbox.add(tx, address, letter)
        return expires_at


def _topic(key: str) -> str:
    return f"approval:{key}"
