"""The board and goals. Most of their code is loaded with the first task."""

import functools
from typing import TYPE_CHECKING

from agent.turn import Turn
from agent.work import store
from agent.work.lanes import lanes_of
from agent.work.tool import work_tools
from hermes.features.work.commands import WorkCommands
from hermes.runtime.app import Core
from profiles.base.errors import HermesError
from profiles.store.queue import Dispatcher, Shared

if TYPE_CHECKING:
    from agent.work.service import Desk
    from agent.work.worker import Worker


async def install(core: Core) -> None:
    household, settings = core.household, core.household.settings
    lanes, models = lanes_of(settings.work), core.gate.models.names
    for name, lane in lanes.items():
        if lane.model and lane.model not in models:
            raise HermesError(
                f"work.lanes.{name}.model is {lane.model}, which is not set up. "
                f"Add it under `models`, or use one of {', '.join(models)}."
            )
    plain_claude = settings.work.reviewer == "claude" and len(settings.work.claude_command) == 1
    if plain_claude and not settings.work.claude_api_key:
        raise HermesError("Claude Code cannot review without a key. Set work.claude_api_key.")
    working = bool(settings.cluster.redis_url)

    def desk_for(turn: Turn) -> "Desk":
        from agent.work.service import Desk

        untrusted = turn.untrusted or not turn.identity.private
        return Desk(household, core.sandbox, turn.identity, untrusted, working)

    @functools.cache
    def worker() -> "Worker":
        from agent.work.step import Workshop
        from agent.work.worker import Worker

        treasurer = core.gate.treasurer
        shop = Workshop(household, core.agent, core.toolbox, treasurer, core.sandbox)
        return Worker(shop, dispatcher.closing, core.suspects)

    async def person_of(ticket: store.Ticket) -> str:
        return ticket.person

    dispatcher: Dispatcher[store.Ticket] = Dispatcher(
        household.db,
        household.clock,
        store.TASKS_TOPIC,
        functools.partial(store.waiting, household.db, lanes),
        lambda ticket: worker().attend(ticket.task),
    )

    async def work() -> None:
        nonlocal working
        working = True
        await dispatcher.run()

    core.tools.add(*work_tools(desk_for))
    core.commands.add(*WorkCommands(desk_for).commands())
    core.services.append(work)
    core.shared.append(Shared("tasks", dispatcher, lanes, lambda ticket: ticket.lane, person_of))
    core.to_drain.append(dispatcher)
