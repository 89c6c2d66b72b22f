"""Saved approvals. Each covers one exact call or one site, for one person, in one profile."""

import hashlib
import json

from agent.tool import Invocation
from agent.turn import Turn
from profiles.people.identity import Identity
from profiles.store.database import Queries, Row, Transaction

_OF_PERSON = "profile = $1 AND person = $2 AND private = $3"


def fingerprint(invocation: Invocation) -> str:
    """The same for the same call, whatever the order of its arguments or a command's timeout."""
    values = json.loads(invocation.call.arguments)
    if invocation.action.operation == "shell":
        values.pop("timeout", None)
    call = json.dumps([invocation.tool.name, values], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()


async def covers(db: Queries, invocation: Invocation) -> bool:
    turn = invocation.context.turn
    saved = await db.all(
        f"""SELECT untrusted FROM standing_grants
            WHERE {_OF_PERSON} AND fingerprint = $4 AND (session IS NULL OR session = $5)""",
        *_person_key(turn.identity),
        fingerprint(invocation),
        turn.session,
    )
    exposed = turn.untrusted and invocation.action.lasting
    return any(approval["untrusted"] or not exposed for approval in saved)


async def covers_site(db: Queries, turn: Turn, site: str) -> bool:
    query = f"""SELECT 1 FROM standing_grants
                WHERE {_OF_PERSON} AND fingerprint = $4 AND (session IS NULL OR session = $5)"""
    return bool(await db.one(query, *_person_key(turn.identity), f"site:{site}", turn.session))


async def add(
    tx: Transaction, invocation: Invocation, request: str, session: int | None, summary: str
) -> None:
    await _add(tx, invocation.context.turn, request, session, fingerprint(invocation), summary)


async def add_site(
    tx: Transaction, turn: Turn, request: str, session: int | None, site: str
) -> None:
    await _add(tx, turn, request, session, f"site:{site}", f"Anything sent to {site}")


async def _add(
    tx: Transaction, turn: Turn, request: str, session: int | None, covered: str, summary: str
) -> None:
    await tx.execute(
        """INSERT INTO standing_grants
               (profile, person, private, request, session, untrusted, fingerprint, summary)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (request) DO NOTHING""",
        *_person_key(turn.identity),
        request,
        session,
        turn.untrusted,
        covered,
        summary,
    )


async def held_by(db: Queries, who: Identity) -> list[Row]:
    return await db.all(
        f"SELECT * FROM standing_grants WHERE {_OF_PERSON} ORDER BY id", *_person_key(who)
    )


async def remove(tx: Transaction, approval: int) -> None:
    await tx.execute("DELETE FROM standing_grants WHERE id = $1", approval)


def _person_key(who: Identity) -> tuple[str, str, bool]:
    return who.profile, who.person, who.private
