"""A profile's procedures."""

from agent.learning.procedure.model import Procedure, ProcedureStep
from agent.learning.procedure.store import ProcedureEditor
from agent.learning.procedure.version import VersionStats


async def plant(bot, victim):
    procedure = Procedure(
        name=victim.word,
        trigger=victim.secret,
        steps=(ProcedureStep("read_file", {"path": victim.canary}),),
        example=victim.secret,
    )
    stats = VersionStats({procedure.trigger: 0})
    async with bot.db.transaction() as tx:
        store = ProcedureEditor(tx, victim.profile)
        version = await store.add(victim.profile, procedure, stats, bot.clock.now())
    victim.notes["procedure"] = version.code


def tools(victim):
    return {"run_procedure": [{"name": victim.word}]}


def commands(victim):
    verbs = ("show", "approve", "suspend", "rollback", "delete")
    aimed = [
        f"{verb} {name}" for verb in verbs for name in (victim.word, victim.notes["procedure"])
    ]
    return {"learned": ["", *aimed], "right": [""], "wrong": [""], "redo": [""]}


async def find_own(bot, victim):
    return await bot.ask(victim.user, "/learned")
