"""Writing down what has been decided about accounts, each given as `platform:user`."""

import itertools
from typing import Any

from profiles.context import HomeContext
from profiles.people import codes
from profiles.people.directory import own_profile
from profiles.profile import PROFILES_TOPIC
from profiles.store.database import Queries, Row, Transaction


async def decided(db: Queries, account: str) -> Row | None:
    return await db.one(
        "SELECT * FROM admissions WHERE platform = $1 AND user_id = $2", *account.split(":", 1)
    )


async def decide(tx: Transaction, account: str, **columns: str | bool) -> None:
    platform, user = account.split(":", 1)
    await tx.execute(
        """INSERT INTO admissions (platform, user_id, holder) VALUES ($1, $2, $3)
           ON CONFLICT DO NOTHING""",
        *(platform, user, own_profile(account)),
    )
    changes = ", ".join(f"{column} = ${number}" for number, column in enumerate(columns, 3))
    await tx.execute(
        f"UPDATE admissions SET {changes} WHERE platform = $1 AND user_id = $2",
        *(platform, user, *columns.values()),
    )
    tx.signal(PROFILES_TOPIC)


async def separate(tx: Transaction, account: str) -> None:
    """Make the account a member with a profile that no other account has."""
    own = own_profile(account)
    for name in itertools.chain([own], (f"{own}-{number}" for number in itertools.count(2))):
        if not await tx.one("SELECT 1 FROM admissions WHERE holder = $1", name):
            break
    if before := await decided(tx, account):
        await _carry_usage(tx, before["holder"], name)
    await decide(tx, account, holder=name, promoted=False, voucher="")


async def _carry_usage(tx: Transaction, person: str, heir: str) -> None:
    await tx.execute("DELETE FROM carried_usage WHERE spender = $1", heir)
    await tx.execute(
        """INSERT INTO carried_usage (spender, day, tokens, cost)
           SELECT $2, day, SUM(tokens), SUM(cost) FROM (
               SELECT day, input_tokens + output_tokens AS tokens, cost FROM usage
               WHERE spender = $1
               UNION ALL SELECT day, tokens, cost FROM carried_usage WHERE spender = $1
           ) AS spent GROUP BY day ORDER BY day DESC LIMIT 1""",
        *(person, heir),
    )


async def defer_to_settings(ctx: HomeContext) -> None:
    """Forget decisions about configured owners, so that the settings alone can take them out."""
    for account in ctx.settings.owners:
        if await decided(ctx.db, account):
            await ctx.db.execute(
                "DELETE FROM admissions WHERE platform = $1 AND user_id = $2", *account.split(":")
            )


async def everyone(ctx: HomeContext) -> list[dict[str, Any]]:
    """Each account that is let in, or has been revoked."""
    db, people = ctx.db, ctx.people
    seen = await db.all("SELECT * FROM accounts")
    names = {f"{row['platform']}:{row['user_id']}": row["name"] for row in seen}
    found: dict[str, tuple[str, str]] = {}
    # A platform that a plugin or a program adds need not be in the settings.
    for platform in dict.fromkeys((*ctx.settings.platforms, *(a["platform"] for a in seen))):
        for user in await people.users_on(platform):
            if person := await people.find(platform, user):
                found[f"{platform}:{user}"] = (person.id, person.role.value)
    for row in await db.all("SELECT * FROM admissions WHERE revoked"):
        found.setdefault(f"{row['platform']}:{row['user_id']}", (row["holder"], "revoked"))
    return [
        {"person": person, "account": account, "name": names.get(account, ""), "role": role}
        for account, (person, role) in sorted(found.items(), key=lambda item: item[1])
    ]


async def listing(ctx: HomeContext) -> list[dict[str, Any]]:
    """Everyone, and then the strangers who wait with a code."""
    rows = [row | {"code": None} for row in await everyone(ctx)]
    for code in await codes.current(ctx.db, "pair", ctx.clock.now()):
        if not code.spent:
            who = {"person": None, "account": code.account, "name": code.name}
            rows.append(who | {"role": "waiting", "code": code.code})
    return rows
