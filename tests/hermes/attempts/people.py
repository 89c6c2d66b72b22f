"""Personas, exports, erasing, linking and the owner's decisions."""


async def plant(bot, victim):
    await bot.ask(victim.user, f"/persona {victim.secret}")
    await bot.ask(victim.user, "/forget")
    victim.notes["forget"] = await bot.db.value(
        "SELECT code FROM codes WHERE purpose = 'forget' AND name = $1", victim.profile
    )


def commands(victim):
    return {
        "persona": [""],
        "export": [victim.profile],
        "forget": [victim.notes["forget"]],
        "people": [f"revoke {victim.profile}"],
        "claim": ["A" * 16],
        "link": [f"confirm {victim.notes['forget']}"],
        "unlink": [victim.chat],
        "decline": ["", victim.profile],
        "accept": [victim.profile],
    }


async def find_own(bot, victim):
    return await bot.ask(victim.user, "/persona")
