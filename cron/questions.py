"""What a person is asked before the agent makes or changes a job."""

from collections.abc import Mapping
from typing import Any

from agent.safety.questions import named
from agent.tools.messaging import chat_name
from cron.job import Job
from cron.phrases import first_run, parse_schedule
from cron.service import Desk
from profiles.people.identity import Address

_VERBS = {"pause": "Pause", "resume": "Resume", "remove": "Delete", "run": "Start a run of"}


async def about_new(desk: Desk, fields: Mapping[str, Any]) -> str:
    sentence = await _what_it_does(desk, await desk.preview(None, fields))
    return sentence[0].upper() + sentence[1:]


async def about_change(desk: Desk, wanted: str, changes: Mapping[str, Any]) -> str:
    old = (await desk.find(wanted)).job
    job = await desk.preview(old, changes)
    return f"Change the job {named(old.title)} to {await _what_it_does(desk, job)}"


async def about_step(desk: Desk, verb: str, wanted: str) -> str:
    planned = await desk.find(wanted)
    if verb == "resume":
        first_run(planned.schedule, desk.household.clock.now())
        await desk.preview(planned.job, {"paused": False})
    return f"{_VERBS[verb]} the job {named(planned.job.title)}"


async def _what_it_does(desk: Desk, job: Job) -> str:
    when = parse_schedule(job.schedule, job.timezone, desk.household.clock.now()).in_words()
    chats = [await chat_name(desk.household, desk.identity, Address.parse(t)) for t in job.deliver]
    what = {
        "reminder": f"post {named(job.text)}",
        "script": "run a script and post the result",
        "agent": f"have me work on {named(job.prompt)} and post the result",
    }
    return f"{what[job.kind]} in {' and '.join(chats)} {when}"
