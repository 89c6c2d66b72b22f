"""Scheduled jobs and their runs. What another profile's job says is that profile's own."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from cron import runs
from cron.service import JobService
from cron.store import JobStore, ScheduledJob, profiles_with_jobs
from hermes.console.pages.types import Act, Query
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


def _job(planned: ScheduledJob) -> Json:
    job, own = planned.job, planned.profile == OWNER.profile
    return {
        "profile": planned.profile,
        "id": job.id,
        "own": own,
        "title": job.title if own else f"{job.kind.capitalize()} job of {planned.profile}",
        "halted": planned.halted if own else "",
        "schedule": planned.schedule.in_words(),
        "state": planned.state,
        "next_at": planned.next_at,
    }


async def _service(app: App) -> JobService:
    profile = await app.ctx.profiles.open(OWNER.profile)
    return JobService(app.ctx, OWNER, profile, app.meter.models.names)


def _changing(change: Callable[[JobService, str], Awaitable[str]]) -> Act:
    async def act(app: App, query: Query) -> str:
        return await change(await _service(app), query.get("job", ""))

    return act


ACTIONS = {
    "pause": _changing(JobService.pause),
    "resume": _changing(JobService.resume),
    "remove": _changing(JobService.remove),
    "run": _changing(lambda service, job: service.run(job, service.ctx.clock.now())),
}
