"""The `cronjob` tool."""

from collections.abc import Callable
from typing import Literal

from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import Turn
from cron.desk import Desk
from cron.listings import list_jobs, list_runs
from cron.phrases import ZoneNeeded
from profiles.errors import HermesError
from profiles.settings.fields import CommaList

READING = ("list", "history")


class CronJob(Arguments):
    action: Literal["create", "list", "update", "pause", "resume", "run", "remove", "history"]
    job_id: str = ""
    schedule: str | None = None
    timezone: str | None = None
    name: str | None = None
    prompt: str | None = None
    text: str | None = None
    script: str | None = None
    skills: CommaList[str] | None = None
    deliver: CommaList[str] | None = None
    model: str | None = None
    tools: CommaList[str] | None = None
    repeat: int | None = None
    budget: int | None = None
    missed: Literal["run", "skip"] | None = None
    always_report: bool | None = None


def cronjob_tool(desk_for: Callable[[Turn], Desk]) -> Tool[CronJob]:
    async def cronjob(arguments: CronJob, context: ToolContext) -> str | Output:
        desk, turn = desk_for(context.turn), context.turn
        if arguments.action == "list":
            listing = await list_jobs(desk, arguments.job_id)
            return Output(listing, untrusted=not turn.identity.private)
        if arguments.action == "history":  # a failure can quote a script's output
            return Output(await list_runs(desk, arguments.job_id), untrusted=True)
        if turn.kind != "chat":
            raise HermesError("Jobs are made and changed only in a chat with a person.")
        try:
            return await _change(desk, arguments, turn)
        except ZoneNeeded as error:
            raise HermesError(
                f"{error} Ask the person where they are, then call again with timezone."
            ) from None

    return Tool(
        name="cronjob",
        description=(
            "Schedule jobs. schedule: 'weekdays 8am', 'in 20m', 'every 2h', cron or ISO. "
            "Give text (a reminder), prompt (a task for you) or script (bash; its output is sent, "
            "or wakes prompt). deliver: default here; #name, platform:chat. budget: tokens."
        ),
        arguments=CronJob,
        handler=cronjob,
        action=_action,
    )


def _action(arguments: CronJob, _: ToolContext) -> Action:
    if arguments.action in READING:
        return Action(Effect.READ)
    return Action(Effect.IRREVERSIBLE, "schedule", command=arguments.script or "", lasting=True)


async def _change(desk: Desk, arguments: CronJob, turn: Turn) -> str:
    wanted = arguments.job_id or arguments.name or ""
    if arguments.action == "run":
        return await desk.run(wanted, desk.household.clock.now())
    if simple := {"pause": desk.pause, "resume": desk.resume, "remove": desk.remove}.get(
        arguments.action
    ):
        return await simple(wanted)
    fields = arguments.model_dump(exclude_none=True, exclude={"action", "job_id"})
    said = await (
        desk.add(fields, turn.key) if arguments.action == "create" else desk.edit(wanted, fields)
    )
    if arguments.timezone and not await desk.own_zone():
        said += f"\nThe person's time zone is now {await desk.set_own_zone(arguments.timezone)}."
    return said
