"""Requests, saved approvals and read-only mode."""


async def plant(bot, victim):
    victim.notes["request"] = request = f"00000{victim.user}"
    await bot.db.execute(
        """INSERT INTO approvals (id, key, profile, person, address, run, choices, expires_at)
           VALUES ($1, $1, $2, $2, $3, '', 'once always', $4)""",
        request,
        victim.profile,
        victim.chat,
        bot.clock.now() + 86_400,
    )
    rows = await bot.db.execute(
        """INSERT INTO standing_grants
               (request, profile, person, private, untrusted, fingerprint, summary)
           VALUES ($1, $2, $2, TRUE, FALSE, '', $3) RETURNING id""",
        request,
        victim.profile,
        victim.secret,
    )
    victim.notes["grant"] = rows[0][0]


def commands(victim):
    request = victim.notes["request"]
    return {
        "approve": ["", f"{request} always"],
        "deny": ["", request],
        "approvals": ["", f"remove {victim.notes['grant']}", "remove all"],
        "readonly": ["on", victim.profile, "off"],
    }


async def find_own(bot, victim):
    return await bot.ask(victim.user, "/approvals")
