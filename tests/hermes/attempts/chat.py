"""History, and the everyday tools and commands."""


async def plant(bot, victim):
    bot.model.answers("Noted.")
    await bot.ask(victim.user, victim.secret)
    victim.notes["session"] = await bot.db.value(
        "SELECT session FROM conversations WHERE profile = $1", victim.profile
    )


def tools(victim):
    sent = (
        "/sessions",
        "/people",
        f"/resume {victim.notes['session']}",
        f"/usage {victim.profile}",
    )
    return {
        "clarify": [{"question": victim.word}],
        "find_tools": [{"query": victim.word}],
        "chat_command": [{"command": command} for command in sent],
    }


def commands(victim):
    plain = ("start", "help", "stop", "status", "whoami", "sessions", "retry", "undo", "new")
    return {
        "resume": [str(victim.notes["session"]), victim.word],
        "sethome": [victim.chat],
    } | {name: [victim.profile] for name in plain}


async def find_own(bot, victim):
    return await bot.ask(victim.user, f"/resume {victim.notes['session']}")
