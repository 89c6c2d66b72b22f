"""What would make a job fail when it runs, found before then."""

import asyncio
from collections.abc import Collection, Iterable

from agent.recall.skills.library import Skills
from cron.job import Job
from cron.standing import Cleared, targets_of
from cron.timetable import Planned
from profiles.errors import HermesError
from profiles.household import Household
from profiles.profile import Profile
from profiles.store.database import StoreError


async def check_names(job: Job, profile: Profile, models: Collection[str]) -> None:
    for skill in job.skills:
        await asyncio.to_thread(Skills(profile).get, skill)
    if job.model and job.model not in models:
        raise HermesError(f"There is no model {job.model}. Choose {' or '.join(models)}.")


async def faults_of(
    household: Household, jobs: Iterable[Planned], models: Collection[str]
) -> list[tuple[Planned, str]]:
    """Of one profile's active jobs. They stay scheduled, since the cure may lie elsewhere."""
    alike: dict[object, str] = {}
    found = []
    for planned in (each for each in jobs if each.state == "active"):
        job = planned.job
        needs = (job.creator, job.origin, job.deliver, job.skills, job.model)
        if needs not in alike:
            alike[needs] = await _fault(household, planned, models)
        if alike[needs]:
            found.append((planned, f"{job.label} cannot run as it is written. {alike[needs]}"))
    return found


async def _fault(household: Household, planned: Planned, models: Collection[str]) -> str:
    profile = Profile(
        planned.profile, household.home, plugin_skills=household.profiles.plugin_skills
    )
    if (creator := await household.people.get(planned.creator)) is None:
        return ""  # its next run stops it, and tells the owner
    try:
        await check_names(planned.job, profile, models)
        return (await targets_of(household, Cleared(planned, creator)))[1]
    except StoreError:
        raise
    except HermesError as error:
        return str(error)
