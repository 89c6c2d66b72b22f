"""The planner, which turns a goal into tasks or into one round of questions."""

import contextlib
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from agent.context.prompt import template
from agent.messages import UserMessage
from agent.work import prompts, store
from agent.work.board import checked_text, storable
from agent.work.lanes import PLANNING, lanes_of, route
from agent.work.prompts import joined, section
from agent.work.step import StepOutcome, StepRun
from agent.work.store import Goal
from agent.work.transitions import Transitions, listed
from agent.work.worktree import find_repository
from profiles.base.errors import HermesError
from profiles.profile import Profile
from profiles.store.database import Transaction
from profiles.workspace import Workspace

MAX_TASKS = 20
MAX_REPOSITORIES = 30
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class PlannedTask(BaseModel):
    """One task of a plan. `needs` counts the plan's tasks from 1."""

    title: Text
    details: str = ""
    lane: str | None = None
    needs: list[int] = []
    checks: list[Text] = []


class GoalPlan(BaseModel):
    """The planner's answer: either questions or tasks."""

    questions: list[Text] = Field([], max_length=5)
    repository: str | None = None
    tasks: list[PlannedTask] = Field([], max_length=MAX_TASKS)


async def plan(step: StepRun) -> StepOutcome:
    goal, turn = step.goal, step.turn
    assert goal
    tasks = await store.tasks_of(step.ctx.db, goal)
    done = [task for task in tasks if task.state == "done" and task.stage != "plan"]
    turn.instructions, turn.model = template("plan"), step.lane.model
    turn.only_tools = frozenset({"read_file", "search_files", "session_search"})
    answer = await step.ask(partial(_opening, step, goal, prompts.results_of(done)))
    made = prompts.read_json(GoalPlan, answer, "plan")
    goal = goal._replace(untrusted=goal.untrusted or turn.untrusted)
    if made.questions and not goal.asked and not made.tasks:
        return _questions_outcome(step, goal, made.questions)
    if not made.tasks:
        raise HermesError("The plan has no tasks.")
    if made.repository and not goal.repository:
        found = find_repository(step.deps.sandbox, turn.profile, turn.identity, made.repository)
        goal = goal._replace(repository=await found)
    return _plan_outcome(step, goal, made.tasks)


def _opening(step: StepRun, goal: Goal, done: str) -> list[UserMessage]:
    lanes = [name for name in lanes_of(step.settings) if name != PLANNING]
    repositories = "\n".join(_repositories(step.turn.profile))
    prompt = joined(
        section("The goal", joined(goal.text, goal.answers)),
        "The time for questions is over. Make sensible assumptions." if goal.asked else "",
        section("Its repository", goal.repository)
        or section("Repositories within reach", repositories or "None."),
        section("Lanes", ", ".join(lanes)),
        section("Done and merged already, so not to be planned again", done),
        section("The rest of the last plan, which yours replaces", step.task.feedback),
        section("Why the last try at this plan failed", step.task.note),
    )
    return [UserMessage(step.ctx.redact(prompt))]


def _repositories(profile: Profile) -> list[str]:
    workspace, found = Workspace(profile), set()
    for root in (profile.workspace, *(path.expanduser() for path in profile.allowed_paths)):
        for marker in (m for depth in range(3) for m in root.glob("*/" * depth + ".git")):
            with contextlib.suppress(HermesError):  # it was found through a link that leads away
                found.add(workspace.name_of(workspace.resolve(str(marker.parent))))
    return sorted(found)[:MAX_REPOSITORIES]


def _questions_outcome(step: StepRun, goal: Goal, questions: list[str]) -> StepOutcome:
    text = storable(step.ctx, "\n".join(f"{n}. {q}" for n, q in enumerate(questions, 1)))

    async def write(tx: Transaction) -> None:
        await store.update(tx, goal, asked=True)
        await Transitions(step.ctx, tx).ask(goal, "asking", text, "Decide for me")

    return StepOutcome({"state": "done", "result": text}, write)


def _plan_outcome(step: StepRun, goal: Goal, planned_tasks: list[PlannedTask]) -> StepOutcome:
    ctx, lanes, fields = step.ctx, lanes_of(step.settings), []
    for number, planned in enumerate(planned_tasks, 1):
        if not all(0 < need < number for need in planned.needs):
            raise HermesError(f"Task {number} of the plan may need only tasks that come before it.")
        if goal.repository and not planned.checks:
            raise HermesError(f"Task {number} of the plan is in a repository, and has no check.")
        text = checked_text(ctx, joined(planned.title, planned.details), "task")
        checks = [checked_text(ctx, check, "check") for check in planned.checks]
        lane = route(lanes, text, planned.lane if planned.lane in lanes.keys() - {PLANNING} else "")
        fields.append({"text": text, "checks": checks, "lane": lane})

    async def write(tx: Transaction) -> None:
        transitions, numbers = Transitions(ctx, tx), list[int]()
        place = {"repository": goal.repository, "branch": goal.branch}
        await store.update(tx, goal, asked=True, repository=goal.repository)
        for planned, given in zip(planned_tasks, fields, strict=True):
            needs = [numbers[need - 1] for need in planned.needs]
            numbers.append(await transitions.insert_for(goal, needs=needs, **given, **place))
        if goal.autonomy == "low" or (goal.autonomy == "medium" and not goal.agreed):
            new = [task for task in await store.tasks_of(tx, goal) if task.id in numbers]
            where = f" for `{goal.repository}`" if goal.repository else ""
            proposal = joined(f"This is my plan{where}.", *map(listed, new))
            await transitions.ask(goal, "proposed", proposal, "Go ahead")

    titles = storable(ctx, "\n".join(planned.title for planned in planned_tasks))
    return StepOutcome({"state": "done", "result": titles}, write)
