"""The owner's tasks and goals."""

from adapters.control_socket import Json
from agent.work import store
from agent.work.service import GOAL_VERBS, TASK_VERBS, Desk
from hermes.console.markdown import blocks_of
from hermes.console.pages.types import Act, Query, number
from hermes.console.transcript import OWNER
from hermes.runtime.app import Core

_TASK = ("id", "title", "state", "lane", "goal", "needs", "note", "updated_at")
_GOAL = ("id", "title", "state", "note", "tokens", "stops")


async def read(core: Core, query: Query) -> Json:
    db = core.household.db
    tasks, goals = (
        await store.list_tasks(db, OWNER.profile),
        await store.list_goals(db, OWNER.profile),
    )
    chosen = next((task["id"] for task in tasks if str(task["id"]) == query.get("task")), None)
    return {
        "tasks": [{name: task[name] for name in _TASK} for task in tasks],
        "goals": [{name: goal[name] for name in _GOAL} for goal in goals],
        "details": chosen and blocks_of(await _desk(core).show_tasks(chosen)),
    }


def _desk(core: Core) -> Desk:
    return Desk(core.household, core.sandbox, OWNER)


async def _add(core: Core, query: Query) -> str:
    desk = _desk(core)
    return await desk.commit(await desk.add_task(query.get("text", ""), "", (), (), ""))


def _moving(verb: str) -> Act:
    async def act(core: Core, query: Query) -> str:
        desk = _desk(core)
        return await desk.commit(desk.move_task(verb, number(query, "id")))

    return act


def _steering(verb: str) -> Act:
    async def act(core: Core, query: Query) -> str:
        # Resuming can approve a plan or a new budget, so it names the stop that the page showed.
        desk, stop = _desk(core), [number(query, "stop")] if verb == "resume" else []
        return await desk.commit(desk.steer_goal(verb, number(query, "id"), *stop))

    return act


ACTIONS: dict[str, Act] = {
    "add": _add,
    **{verb: _moving(verb) for verb in TASK_VERBS},
    **{verb: _steering(verb) for verb in GOAL_VERBS},
}
