"""Having a task's work judged by someone who did not do it."""

import asyncio
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from agent.context.prompt import template
from agent.messages import UserMessage
from agent.work import briefs, outside
from agent.work.briefs import joined, section
from agent.work.shift import Shift

MAX_DIFF_BYTES = 40_000
Mark = Literal["pass", "fail"]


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
        section("The builder's report", briefs.shortened(task.result, MAX_DIFF_BYTES)),
        section("Why the last try at this review failed", task.note if task.errors else ""),
        section("The change", diff),
    )
    if outside.is_used(shift, shift.settings.reviewer):
        prompt = joined(template("review"), brief)
        answer = await outside.claude(shift, prompt, Verdict.model_json_schema())
        return briefs.validated(Verdict, answer, "verdict")
    turn.reviews, turn.instructions = True, template("review")
    turn.only_tools = frozenset({"read_file", "search_files", *["web_extract"] * (not worktree)})
    text = await shift.ask(lambda: [UserMessage(shift.household.redact(brief))])
    return briefs.read_json(Verdict, text, "verdict")


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(MAX_DIFF_BYTES).decode(errors="replace").replace("\0", "")
        more = f"\n[This is only the start. Read the rest in {path}]" if file.read(1) else ""
    return text + more or "No file was changed."
