"""Scheduled jobs: the tool, the commands, and the services that fire and run them."""

from agent.turn import Turn
from cron.executor import JobExecutor
from cron.scheduler import Scheduler
from cron.service import JobService
from cron.tool import cronjob_tool
from cron.worker import JobWorker
from hermes.features.cron.commands import Cron
from hermes.runtime.app import App
from profiles.store.queue import DistributedQueue


async def install(app: App) -> None:
    ctx = app.ctx

    def service_for(turn: Turn) -> JobService:
        models, tools = app.meter.models.names, app.tools.granted(turn)
        will_run = app.extensions.runs_platforms
        return JobService(ctx, turn.identity, turn.profile, models, tools, will_run=will_run)

    app.tools.add(cronjob_tool(service_for))
    app.commands.add(*Cron(service_for).commands())
    job_executor = JobExecutor(ctx, app.agent, app.tool_executor, app.tools)
    app.tool_executor.wrap(job_executor.sending_files_to_targets)
    worker = JobWorker(ctx, app.agent, job_executor, app.crash_loops)
    scheduler = Scheduler(ctx, app.meter.models.names, app.tools)
    app.services += [scheduler.run, worker.dispatcher.run, worker.keep_waking_denied_runs]
    app.shared.append(DistributedQueue("jobs", worker.dispatcher, person_of=worker.person_of))
    app.to_drain.append(worker.dispatcher)
