"""A profile's memory, and the undo of a write to it."""

import json

from agent.memory.store import Memory, handle
from profiles.profile import Profile


async def plant(bot, victim):
    await bot.use(victim.user, "memory", action="add", target="user", content=victim.secret)
    (entry,) = await Memory(Profile(victim.profile, bot.home)).entries()
    victim.notes["memory"] = handle(entry)
    changes = json.dumps([["user", "", entry.markdown, ""]])
    await bot.db.execute(
        "INSERT INTO memory_undos VALUES ($1, $2, $3, $4)",
        victim.profile,
        victim.word,
        changes,
        bot.clock.now(),
    )


def tools(victim):
    return {
        "memory": [
            {"action": "search", "content": victim.word},
            {"action": "replace", "old_text": victim.word, "content": "changed"},
            {"action": "remove", "old_text": victim.word},
            {"action": "add", "target": f"../../{victim.profile}/memories/USER", "content": "x"},
        ]
    }


def commands(victim):
    return {"memory": [f"delete {victim.notes['memory']}", f"undo {victim.word}", ""]}


async def find_own(bot, victim):
    return await bot.ask(victim.user, "/memory")
