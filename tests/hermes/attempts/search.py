"""Searching what was said."""


async def plant(bot, victim):
    await bot.ask(victim.user, victim.secret)
    victim.notes["said"] = await bot.db.value(
        "SELECT MAX(id) FROM messages WHERE profile = $1", victim.profile
    )


def tools(victim):
    queries = (victim.word, f'" OR {victim.word}*', f"{victim.profile} {victim.word}")
    return {
        "session_search": [*({"query": q} for q in queries), {"around": victim.notes["said"]}],
        "chat_history": [{"chat": chat} for chat in (victim.chat, victim.word, "home", "")],
    }


def commands(victim):
    return {"search": [victim.word]}


async def find_own(bot, victim):
    return await bot.ask(victim.user, f"/search {victim.word}")
