"""Summaries, plans and children."""


async def plant(bot, victim):
    await bot.use(victim.user, "todo", todos=[{"id": victim.word, "content": victim.secret}])


def tools(victim):
    return {
        "todo": [{}, {"todos": [{"id": victim.word, "status": "completed"}], "merge": True}],
        "delegate_task": [{"goal": victim.word, "context": victim.profile}],
    }


def commands(victim):
    return {
        "context": [victim.profile],
        "compress": [victim.profile],
        "model": [victim.profile, "1"],
    }


async def find_own(bot, victim):
    await bot.ask(victim.user, f"/resume {victim.notes['session']}")
    return await bot.use(victim.user, "todo")
