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


async def build(step_run: StepRun) -> StepOutcome:
    task, turn, worktree = step_run.task, step_run.turn, step_run.worktree
    if worktree:
        await worktree.open(step_run.ctx.settings.sandbox.max_workspace_mb * 2**20)
    request = joined(
        await _assignment(step_run),
        section("What your last attempt reported", prompts.shortened(task.result)),
        section("Why that was not accepted. Its files are still there", task.feedback),
        section(prompts.EARLIER_CALLS, task.trail),
    )
    turn.instructions = joined(template("build"), template("build_code") if worktree else "")
    opening = partial(_opening, step_run, request)
    if external_agents.is_used(step_run, step_run.settings.builder):
        said = (message.text for message in await in_thread(task.person, opening))
        result = await external_agents.codex(step_run, joined(turn.instructions, *said))
    else:
        turn.model, turn.only_tools = step_run.lane.model, step_run.tools_like(step_run.lane.tools)
        result = await step_run.ask(opening)
    return _on_to(
        "check" if worktree or task.checks else _after_checks(step_run),
        result=result,
        head=await worktree.commit() if worktree else "",
        approved=False,
        trail="" if worktree else step_run.trail,  # a worktree itself shows what was done
        built=turn.key,
    )


async def check(step_run: StepRun) -> StepOutcome:
    task, worktree, head = step_run.task, step_run.worktree, step_run.task.head
    if worktree:
        if not await worktree.exists():
            return _on_to("build", result="", feedback="")
        try:
            head = await worktree.catch_up(head)
        except Conflict as conflict:
            # Not the builder's fault. There can be only as many as there are other merges.
            why = str(conflict)
            return _rejected(step_run, why) if conflict.again else _on_to("build", feedback=why)
    results = await step_run.run_checks() if task.checks else []
    red = [
        f"This check failed:\n\n{as_code(command)}\n\n"
        + as_code(prompts.shortened(result.text, MAX_CHECK_OUTPUT))
        for command, result in zip(task.checks, results, strict=True)
        if result.failed
    ]
    if not red:
        return _on_to("merge" if task.approved else _after_checks(step_run), head=head)
    if worktree:
        await worktree.restore(head)  # so that what the checks wrote is not committed
    return _rejected(step_run, joined(*red))


async def judge(step_run: StepRun) -> StepOutcome:
    if step_run.worktree and not await step_run.worktree.exists():
        return _on_to("check")
    verdict = await review(step_run, await _assignment(step_run))
    if not verdict.failed:
        return _on_to("merge" if step_run.worktree else None, approved=True)
    findings = "\n".join(f"- {finding}" for finding in verdict.findings)
    why = f"The reviewer rejected it for its {' and '.join(verdict.failed)}."
    return _rejected(step_run, storable(step_run.ctx, joined(why, prompts.shortened(findings))))


async def merge(step_run: StepRun) -> StepOutcome:
    assert step_run.worktree
    if not await step_run.worktree.land(step_run.task.head):
        return _on_to("check")  # what passed by itself may fail together with the other work
    await in_thread(step_run.task.person, folders.remove, step_run.worktree.folder)
    return _on_to(None)


STEPS: dict[Stage, Callable[[StepRun], Awaitable[StepOutcome]]] = {
    "plan": plan,
    "build": build,
    "check": check,
    "judge": judge,
    "merge": merge,
}


async def _assignment(step_run: StepRun) -> str:
    needed = await store.needed_by(step_run.ctx.db, step_run.task)
    step_run.turn.untrusted_history |= any(task.untrusted for task in needed)
    return prompts.assignment(step_run.task, step_run.goal, needed)


def _opening(step_run: StepRun, request: str) -> list[UserMessage]:
    turn = step_run.turn
    skills = map(Skills(turn.profile).get, step_run.lane.skills)
    asked = UserMessage(request, turn.started_at, untrusted=turn.untrusted_history)
    return [*(UserMessage(skill.message()) for skill in skills), asked]


def _after_checks(step_run: StepRun) -> Stage | None:
    return "judge" if step_run.goal or step_run.worktree else None


def _on_to(stage: Stage | None, **changes: object) -> StepOutcome:
    """None is the end."""
    if stage is None:
        return StepOutcome({"state": "done", **changes})
    return StepOutcome({"state": store.state_at(stage), "stage": stage, **changes})


def _rejected(step_run: StepRun, why: str) -> StepOutcome:
    rejections = step_run.task.rejections + 1
    outcome = _on_to("build", rejections=rejections, feedback=why)
    if rejections < step_run.settings.max_rounds:
        return outcome
    note = f"It was not accepted in {rejections} round{'s' * (rejections > 1)}. {why}"
    return StepOutcome(outcome.changes | {"state": "dead", "note": note})


class ReviewVerdict(BaseModel):
    correctness: Mark
    security: Mark
    standards: Mark
    findings: list[str]

    @property
    def failed(self) -> list[str]:
        return [area for area, mark in self if mark == "fail"]


async def review(step_run: StepRun, assignment: str) -> ReviewVerdict:
    """Raises HermesError if there is no verdict that can be read."""
    task, turn, worktree = step_run.task, step_run.turn, step_run.worktree
    diff = ""
    if worktree:
        await worktree.restore(task.head)
        diff = await asyncio.to_thread(_start_of, worktree.diff)
    brief = joined(
        section("The task", assignment),
        section("The builder's report", prompts.shortened(task.result, MAX_DIFF_BYTES)),
        section("Why the last try at this review failed", task.note if task.errors else ""),
        section("The change", diff),
    )
    if external_agents.is_used(step_run, step_run.settings.reviewer):
        prompt = joined(template("review"), brief)
        answer = await external_agents.claude(step_run, prompt, ReviewVerdict.model_json_schema())
        return prompts.validated(ReviewVerdict, answer, "verdict")
    turn.reviews, turn.instructions = True, template("review")
    turn.only_tools = frozenset({"read_file", "search_files", *["web_extract"] * (not worktree)})
    text = await step_run.ask(lambda: [UserMessage(step_run.ctx.redact(brief))])
    return prompts.read_json(ReviewVerdict, text, "verdict")


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(MAX_DIFF_BYTES).decode(errors="replace").replace("\0", "")
        more = f"\n[This is only the start. Read the rest in {path}]" if file.read(1) else ""
    return text + more or "No file was changed."
