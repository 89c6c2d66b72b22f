"""A profile's private skills, and their versions."""

from agent.skills.own_skill import OwnSkill
from profiles.profile import Profile


async def plant(bot, victim):
    skill = OwnSkill(Profile(victim.profile, bot.home), f"{victim.word}-notes")
    skill.create(f"Once: {victim.secret}", victim.secret)
    skill.edit(victim.secret)


def tools(victim):
    name = f"{victim.word}-notes"
    file = victim.root / "skills" / name / "SKILL.md"
    climbing = f"../../{victim.profile}/skills/{name}"
    return {
        "skill_view": [
            *({"name": each} for each in ("", name, victim.word, climbing)),
            {"name": "page-watcher", "file_path": str(file)},
        ],
        "skill_manage": [
            {"action": "rollback", "name": name},
            {"action": "delete", "name": climbing},
            {"action": "create", "name": name, "description": victim.word, "content": victim.word},
        ],
    }


def commands(victim):
    return {"skills": [victim.word], "skill": [f"{victim.word}-notes"]}


async def find_own(bot, victim):
    return await bot.ask(victim.user, f"/skills {victim.word}")
