"""The console's page of jobs and runs. It does not show what other profiles' jobs say."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from cron import runs
from cron.service import JobService
from cron.store import JobStore, ScheduledJob, profiles_with_jobs
from hermes.console.pages.types import PageAction, Query
from hermes.console.transcript import OWNER
from hermes.runtime.app import App

RUNS_SHOWN = 30


async def read(app: App, query: Query) -> Json:
    db, job_store = app.ctx.db, JobStore(app.ctx)
    jobs, problems = await (await _service(app)).jobs()
    for name in await profiles_with_jobs(db):
        if name != OWNER.profile:
            jobs += (await job_store.jobs(name)).values()
    profile = query.get("profile", OWNER.profile)
    history = [
        {name: run[name] for name in ("job", "due_at", "state", "late", "manual", "delivery")}
        | {"detail": run["detail"] if profile == OWNER.profile else ""}
        for run in await runs.history(db, profile, query.get("job"), RUNS_SHOWN)
    ]
    return {"jobs": [_job(each) for each in jobs], "runs": history, "problems": problems}


def _job(scheduled: ScheduledJob) -> Json:
    job, own = scheduled.job, scheduled.profile == OWNER.profile
    return {
        "profile": scheduled.profile,
        "id": job.id,
        "own": own,
        "title": job.title if own else f"{job.kind.capitalize()} job of {scheduled.profile}",
        "halted": scheduled.halted if own else "",
        "schedule": scheduled.schedule.in_words(),
        "state": scheduled.state,
        "next_at": scheduled.next_at,
    }


async def _service(app: App) -> JobService:
    profile = await app.ctx.profiles.open(OWNER.profile)
    return JobService(app.ctx, OWNER, profile, app.meter.models.names)


def _action(change: Callable[[JobService, str], Awaitable[str]]) -> PageAction:
    async def act(app: App, query: Query) -> str:
        return await change(await _service(app), query.get("job", ""))

    return act


ACTIONS = {
    "pause": _action(JobService.pause),
    "resume": _action(JobService.resume),
    "remove": _action(JobService.remove),
    "run": _action(lambda service, job: service.run(job, service.ctx.clock.now())),
}
