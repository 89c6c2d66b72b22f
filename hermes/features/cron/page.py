"""Scheduled jobs and their runs. What another profile's job says is that profile's own."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from cron import runs
from cron.service import Desk
from cron.store import Planned, Timetable
from hermes.console.pages.types import Act, Query
from hermes.console.transcript import OWNER
from hermes.runtime.app import Core

RUNS_SHOWN = 30


async def read(core: Core, query: Query) -> Json:
    db, timetable = core.household.db, Timetable(core.household)
    jobs, problems = await (await _desk(core)).jobs()
    for row in await db.all(
        "SELECT DISTINCT profile FROM jobs WHERE profile <> $1 ORDER BY profile", OWNER.profile
    ):
        jobs += (await timetable.jobs(row["profile"])).values()
    profile = query.get("profile", OWNER.profile)
    history = [
        {name: run[name] for name in ("job", "due_at", "state", "late", "manual", "delivery")}
        | {"detail": run["detail"] if profile == OWNER.profile else ""}
        for run in await runs.history(db, profile, query.get("job"), RUNS_SHOWN)
    ]
    return {"jobs": [_job(each) for each in jobs], "runs": history, "problems": problems}


def _job(planned: Planned) -> Json:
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


async def _desk(core: Core) -> Desk:
    profile = await core.household.profiles.open(OWNER.profile)
    return Desk(core.household, OWNER, profile, core.gate.models.names)


def _changing(change: Callable[[Desk, str], Awaitable[str]]) -> Act:
    async def act(core: Core, query: Query) -> str:
        return await change(await _desk(core), query.get("job", ""))

    return act


ACTIONS = {
    "pause": _changing(Desk.pause),
    "resume": _changing(Desk.resume),
    "remove": _changing(Desk.remove),
    "run": _changing(lambda desk, job: desk.run(job, desk.household.clock.now())),
}
