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
from agent.work.step import Outcome, Shift
from agent.work.store import Stage
from agent.work.worktree import Conflict
from profiles.base.threads import in_thread
from profiles.lifecycle import folders

MAX_CHECK_OUTPUT = 4000
MAX_DIFF_BYTES = 40_000
Mark = Literal["pass", "fail"]


async def build(shift: Shift) -> Outcome:
    task, turn, worktree = shift.task, shift.turn, shift.worktree
    if worktree:
        await worktree.open(shift.household.settings.sandbox.max_workspace_mb * 2**20)
    request = joined(
        await _assignment(shift),
        section("What your last attempt reported", prompts.shortened(task.result)),
        section("Why that was not accepted. Its files are still there", task.feedback),
        section(prompts.EARLIER_CALLS, task.trail),
    )
    turn.instructions = joined(template("build"), template("build_code") if worktree else "")
    opening = partial(_opening, shift, request)
    if external_agents.is_used(shift, shift.settings.builder):
        said = (message.text for message in await in_thread(task.person, opening))
        result = await external_agents.codex(shift, joined(turn.instructions, *said))
    else:
        turn.model, turn.only_tools = shift.lane.model, shift.tools_like(shift.lane.tools)
        result = await shift.ask(opening)
    return _on_to(
        "check" if worktree or task.checks else _after_checks(shift),
        result=result,
        head=await worktree.commit() if worktree else "",
        approved=False,
        trail="" if worktree else shift.trail,  # a worktree itself shows what was done
        built=turn.key,
    )


async def check(shift: Shift) -> Outcome:
    task, worktree, head = shift.task, shift.worktree, shift.task.head
    if worktree:
        if not await worktree.exists():
            return _on_to("build", result="", feedback="")
        try:
            head = await worktree.catch_up(head)
        except Conflict as conflict:
            # Not the builder's fault. There can be only as many as there are other merges.
            why = str(conflict)
            return _rejected(shift, why) if conflict.again else _on_to("build", feedback=why)
    results = await shift.run_checks() if task.checks else []
    red = [
        f"This check failed:\n\n{as_code(command)}\n\n"
        + as_code(prompts.shortened(result.text, MAX_CHECK_OUTPUT))
        for command, result in zip(task.checks, results, strict=True)
        if result.failed
    ]
    if not red:
        return _on_to("merge" if task.approved else _after_checks(shift), head=head)
    if worktree:
        await worktree.restore(head)  # so that what the checks wrote is not committed
    return _rejected(shift, joined(*red))


async def judge(shift: Shift) -> Outcome:
    if shift.worktree and not await shift.worktree.exists():
        return _on_to("check")
    verdict = await review(shift, await _assignment(shift))
    if not verdict.failed:
        return _on_to("merge" if shift.worktree else None, approved=True)
    findings = "\n".join(f"- {finding}" for finding in verdict.findings)
    why = f"The reviewer rejected it for its {' and '.join(verdict.failed)}."
    return _rejected(shift, storable(shift.household, joined(why, prompts.shortened(findings))))


async def merge(shift: Shift) -> Outcome:
    assert shift.worktree
    if not await shift.worktree.land(shift.task.head):
        return _on_to("check")  # what passed by itself may fail together with the other work
    await in_thread(shift.task.person, folders.remove, shift.worktree.folder)
    return _on_to(None)


STEPS: dict[Stage, Callable[[Shift], Awaitable[Outcome]]] = {
    "plan": plan,
    "build": build,
    "check": check,
    "judge": judge,
    "merge": merge,
}


async def _assignment(shift: Shift) -> str:
    needed = await store.needed_by(shift.household.db, shift.task)
    shift.turn.untrusted_history |= any(task.untrusted for task in needed)
    return prompts.assignment(shift.task, shift.goal, needed)


def _opening(shift: Shift, request: str) -> list[UserMessage]:
    turn = shift.turn
    skills = map(Skills(turn.profile).get, shift.lane.skills)
    asked = UserMessage(request, turn.started_at, untrusted=turn.untrusted_history)
    return [*(UserMessage(skill.message()) for skill in skills), asked]


def _after_checks(shift: Shift) -> Stage | None:
    return "judge" if shift.goal or shift.worktree else None


def _on_to(stage: Stage | None, **changes: object) -> Outcome:
    """None is the end."""
    if stage is None:
        return Outcome({"state": "done", **changes})
    return Outcome({"state": store.state_at(stage), "stage": stage, **changes})


def _rejected(shift: Shift, why: str) -> Outcome:
    rejections = shift.task.rejections + 1
    outcome = _on_to("build", rejections=rejections, feedback=why)
    if rejections < shift.settings.max_rounds:
        return outcome
    note = f"It was not accepted in {rejections} round{'s' * (rejections > 1)}. {why}"
    return Outcome(outcome.changes | {"state": "dead", "note": note})


class Verdict(BaseModel):
    correctness: Mark
    security: Mark
    standards: Mark
    findings: list[str]

    @property
    def failed(self) -> list[str]:
        return [area for area, mark in self if mark == "fail"]


async def review(shift: Shift, assignment: str) -> Verdict:
    """Raises HermesError if there is no verdict that can be read."""
    task, turn, worktree = shift.task, shift.turn, shift.worktree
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
    if external_agents.is_used(shift, shift.settings.reviewer):
        prompt = joined(template("review"), brief)
        answer = await external_agents.claude(shift, prompt, Verdict.model_json_schema())
        return prompts.validated(Verdict, answer, "verdict")
    turn.reviews, turn.instructions = True, template("review")
    turn.only_tools = frozenset({"read_file", "search_files", *["web_extract"] * (not worktree)})
    text = await shift.ask(lambda: [UserMessage(shift.household.redact(brief))])
    return prompts.read_json(Verdict, text, "verdict")


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(MAX_DIFF_BYTES).decode(errors="replace").replace("\0", "")
        more = f"\n[This is only the start. Read the rest in {path}]" if file.read(1) else ""
    return text + more or "No file was changed."
