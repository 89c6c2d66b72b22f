"""Scheduled jobs: the tool, the commands, and the services that fire and run them."""

from agent.turn import Turn
from cron.executor import Performer
from cron.scheduler import Watch
from cron.service import Desk
from cron.tool import cronjob_tool
from cron.worker import Worker
from hermes.features.cron.commands import Cron
from hermes.runtime.app import Core
from profiles.store.queue import Shared


async def install(core: Core) -> None:
    household = core.household

    def desk_for(turn: Turn) -> Desk:
        models, tools = core.gate.models.names, core.tools.granted(turn)
        will_run = core.extensions.runs_platforms
        return Desk(household, turn.identity, turn.profile, models, tools, will_run=will_run)

    core.tools.add(cronjob_tool(desk_for))
    core.commands.add(*Cron(desk_for).commands())
    performer = Performer(household, core.agent, core.toolbox, core.tools)
    core.toolbox.wrap(performer.sending_files_to_targets)
    worker = Worker(household, core.agent, performer, core.suspects)
    watch = Watch(household, core.gate.models.names, core.tools)
    core.services += [watch.run, worker.dispatcher.run, worker.keep_waking_barred_runs]
    core.shared.append(Shared("jobs", worker.dispatcher, person_of=worker.person_of))
    core.to_drain.append(worker.dispatcher)
