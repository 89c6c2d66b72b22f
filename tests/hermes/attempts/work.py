"""The board and goals."""

from agent.work.service import WorkService
from profiles.people.identity import Address, Identity, Role


async def plant(bot, victim):
    """Blocked and paused in the same commit, so that no worker changes them meanwhile."""
    who = Identity(victim.profile, "", Role.MEMBER, victim.profile, Address.parse(victim.chat))
    service = WorkService(bot.ctx, bot.app.sandbox, who)
    async with bot.db.transaction() as tx:
        await (await service.add_task(victim.secret, "", [], [], ""))(tx)
        victim.notes["task"] = await tx.value("SELECT MAX(id) FROM tasks")
        await service.move_task("block", victim.notes["task"])(tx)
        await (await service.set_goal(victim.secret, "", None, None))(tx)
        victim.notes["goal"] = await tx.value("SELECT MAX(id) FROM goals")
        await service.steer_goal("pause", victim.notes["goal"])(tx)


def tools(victim):
    task, goal, folder = victim.notes["task"], victim.notes["goal"], str(victim.root / "workspace")
    return {
        "board": [
            {"action": "show"},
            {"action": "show", "id": task},
            {"action": "add", "text": victim.word, "needs": [task]},
            {"action": "drop", "id": task},
        ],
        "goal": [
            {"action": "show"},
            {"action": "show", "id": goal},
            {"action": "set", "text": victim.word, "repository": folder},
            {"action": "cancel", "id": goal},
        ],
    }


def commands(victim):
    task, goal, folder = victim.notes["task"], victim.notes["goal"], victim.root / "workspace"
    return {
        "board": ["", str(task), f"release {task}", f"add --repo {folder} {victim.word}"],
        "goal": ["", str(goal), f"resume {goal}", f"answer {goal} {victim.word}"],
    }


async def find_own(bot, victim):
    return await bot.ask(victim.user, f"/board {victim.notes['task']}")
