"""The stages of a task: build, check, judge, merge. Each can be done again after a crash."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from agent.context.prompt import template
from agent.messages import UserMessage
from agent.safety.approvals import as_code
from agent.skills.library import Skills
from agent.work import external_agents, prompts, store
from agent.work.board import storable
from agent.work.planner import plan
from agent.work.prompts import joined, section
from agent.work.step import StepOutcome, StepRun
from agent.work.store import Stage
from agent.work.worktree import Conflict
from profiles.base.threads import in_thread
from profiles.lifecycle import folders

MAX_CHECK_OUTPUT = 4000
MAX_DIFF_BYTES = 40_000
Mark = Literal["pass", "fail"]


async def build(step: StepRun) -> StepOutcome:
    task, turn, worktree = step.task, step.turn, step.worktree
    if worktree:
        await worktree.open(step.ctx.settings.sandbox.max_workspace_mb * 2**20)
    request = joined(
        await _assignment(step),
        section("What your last attempt reported", prompts.shortened(task.result)),
        section("Why that was not accepted. Its files are still there", task.feedback),
        section(prompts.EARLIER_CALLS, task.trail),
    )
    turn.instructions = joined(template("build"), template("build_code") if worktree else "")
    opening = partial(_opening, step, request)
    if external_agents.is_used(step, step.settings.builder):
        texts = (message.text for message in await in_thread(task.person, opening))
        result = await external_agents.codex(step, joined(turn.instructions, *texts))
    else:
        turn.model, turn.only_tools = step.lane.model, step.tools_like(step.lane.tools)
        result = await step.ask(opening)
    return _move_to(
        "check" if worktree or task.checks else _after_checks(step),
        result=result,
        head=await worktree.commit() if worktree else "",
        approved=False,
        trail="" if worktree else step.calls_so_far,  # a worktree itself shows what was done
        built=turn.key,
    )


async def check(step: StepRun) -> StepOutcome:
    task, worktree, head = step.task, step.worktree, step.task.head
    if worktree:
        if not await worktree.exists():
            return _move_to("build", result="", feedback="")
        try:
            head = await worktree.catch_up(head)
        except Conflict as conflict:
            # Not the builder's fault. There can be only as many as there are other merges.
            why = str(conflict)
            return _rejected(step, why) if conflict.again else _move_to("build", feedback=why)
    results = await step.run_checks() if task.checks else []
    failures = [
        f"This check failed:\n\n{as_code(command)}\n\n"
        + as_code(prompts.shortened(result.text, MAX_CHECK_OUTPUT))
        for command, result in zip(task.checks, results, strict=True)
        if result.failed
    ]
    if not failures:
        return _move_to("merge" if task.approved else _after_checks(step), head=head)
    if worktree:
        await worktree.restore(head)  # so that what the checks wrote is not committed
    return _rejected(step, joined(*failures))


async def judge(step: StepRun) -> StepOutcome:
    if step.worktree and not await step.worktree.exists():
        return _move_to("check")
    verdict = await review(step, await _assignment(step))
    if not verdict.failed:
        return _move_to("merge" if step.worktree else None, approved=True)
    findings = "\n".join(f"- {finding}" for finding in verdict.findings)
    why = f"The reviewer rejected it for its {' and '.join(verdict.failed)}."
    return _rejected(step, storable(step.ctx, joined(why, prompts.shortened(findings))))


async def merge(step: StepRun) -> StepOutcome:
    assert step.worktree
    if not await step.worktree.land(step.task.head):
        return _move_to("check")  # what passed by itself may fail together with the other work
    await in_thread(step.task.person, folders.remove, step.worktree.folder)
    return _move_to(None)


STAGES: dict[Stage, Callable[[StepRun], Awaitable[StepOutcome]]] = {
    "plan": plan,
    "build": build,
    "check": check,
    "judge": judge,
    "merge": merge,
}


async def _assignment(step: StepRun) -> str:
    needed = await store.needed_by(step.ctx.db, step.task)
    step.turn.untrusted_history |= any(task.untrusted for task in needed)
    return prompts.assignment(step.task, step.goal, needed)


def _opening(step: StepRun, request: str) -> list[UserMessage]:
    turn = step.turn
    skills = map(Skills(turn.profile).get, step.lane.skills)
    asked = UserMessage(request, turn.started_at, untrusted=turn.untrusted_history)
    return [*(UserMessage(skill.message()) for skill in skills), asked]


def _after_checks(step: StepRun) -> Stage | None:
    return "judge" if step.goal or step.worktree else None


def _move_to(stage: Stage | None, **changes: object) -> StepOutcome:
    """The outcome that moves the task to a stage. None is the end."""
    if stage is None:
        return StepOutcome({"state": "done", **changes})
    return StepOutcome({"state": store.state_at(stage), "stage": stage, **changes})


def _rejected(step: StepRun, why: str) -> StepOutcome:
    rejections = step.task.rejections + 1
    outcome = _move_to("build", rejections=rejections, feedback=why)
    if rejections < step.settings.max_rounds:
        return outcome
    note = f"It was not accepted in {rejections} round{'s' if rejections > 1 else ''}. {why}"
    return StepOutcome(outcome.changes | {"state": "dead", "note": note})


# It has no docstring, which would go to the reviewer as a part of its schema.
class ReviewVerdict(BaseModel):
    correctness: Mark
    security: Mark
    standards: Mark
    findings: list[str]

    @property
    def failed(self) -> list[str]:
        return [area for area, mark in self if mark == "fail"]


async def review(step: StepRun, assignment: str) -> ReviewVerdict:
    """Raises HermesError if there is no verdict that can be read."""
    task, turn, worktree = step.task, step.turn, step.worktree
    diff = ""
    if worktree:
        await worktree.restore(task.head)
        diff = await asyncio.to_thread(_start_of, worktree.diff)
    request = joined(
        section("The task", assignment),
        section("The builder's report", prompts.shortened(task.result, MAX_DIFF_BYTES)),
        section("Why the last try at this review failed", task.note if task.errors else ""),
        section("The change", diff),
    )
    if external_agents.is_used(step, step.settings.reviewer):
        prompt = joined(template("review"), request)
        answer = await external_agents.claude(step, prompt, ReviewVerdict.model_json_schema())
        return prompts.validated(ReviewVerdict, answer, "verdict")
    turn.reviews, turn.instructions = True, template("review")
    turn.only_tools = frozenset(
        {"read_file", "search_files", *([] if worktree else ["web_extract"])}
    )
    text = await step.ask(lambda: [UserMessage(step.ctx.redact(request))])
    return prompts.read_json(ReviewVerdict, text, "verdict")


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(MAX_DIFF_BYTES).decode(errors="replace").replace("\0", "")
        more = f"\n[This is only the start. Read the rest in {path}]" if file.read(1) else ""
    return text + more or "No file was changed."
