"""`hermes goal`."""

import json

from cyclopts import App

from agent.work import store
from agent.work.goals import Goals
from hermes.cli.common import AsJson, ProfileName, print_rows, print_text, text_or_stdin
from hermes.features.work.board_cli import Repository, Text, located, service_of
from hermes.features.work.commands import budget_in
from profiles.profile import OWNERS_PROFILE
from profiles.settings.work import Autonomy

app = App(name="goal")


@app.default
async def set_goal(
    text: Text = "",
    /,
    *,
    repository: Repository = "",
    autonomy: Autonomy | None = None,
    budget: str = "",
    profile: ProfileName = OWNERS_PROFILE,
    as_json: AsJson = False,
) -> None:
    """Set a goal, or with no text list the goals.

    Parameters
    ----------
    text
        The goal, in quotes, or - to read it from standard input.
    autonomy
        low asks before every task, medium once for the plan, and high never.
    budget
        Tokens, such as 500k, after which it waits for you.
    """
    if (text in ("", "list") or text.isdecimal()) and not (repository or autonomy or budget):
        await status(int(text) if text.isdecimal() else None, profile=profile, as_json=as_json)
        return
    async with service_of(profile) as service:
        change = await service.set_goal(
            text_or_stdin(text), located(repository), autonomy, budget_in(budget)
        )
        print(await service.commit(change))


@app.command(alias="show")
async def status(
    goal: int | None = None, /, *, profile: ProfileName = OWNERS_PROFILE, as_json: AsJson = False
) -> None:
    """Show a goal with its tasks, or list the goals."""
    async with service_of(profile) as service:
        db = service.ctx.db
        if goal is None:
            columns = ["id", "state", "tokens", "branch", "title"]
            print_rows(await store.list_goals(db, profile), as_json, columns, "There are no goals.")
        elif as_json:
            found = await Goals(service.ctx, service.who).get(db, goal)
            tasks = [task for task in await store.list_tasks(db, profile) if task["goal"] == goal]
            details = found._asdict() | {"branch": found.branch, "tasks": tasks}
            print(json.dumps(details, indent=2, ensure_ascii=False))
        else:
            print_text(await service.show_goals(goal))


@app.command
async def answer(goal: int, text: Text, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Answer a goal's questions, or tell it what to do differently. It is then planned again."""
    async with service_of(profile) as service:
        print(await service.commit(service.answer(goal, text_or_stdin(text))))


def _add_verb(verb: str, summary: str) -> None:
    @app.command(name=verb, help=summary)
    async def steer(goal: int | None = None, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
        async with service_of(profile) as service:
            print(await service.commit(service.steer_goal(verb, goal)))


_add_verb("pause", "Stop a goal until it is resumed.")
_add_verb("resume", "Resume a goal. This accepts its plan, retries its tasks or renews its budget.")
_add_verb("cancel", "End a goal. What has been merged stays on its branch.")
