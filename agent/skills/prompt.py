"""The prompt's list of skills, which stays small however many there are."""

import itertools
from collections.abc import Iterable, Sequence

from agent.skills.library import Skill

HEADING = "Skills. If one fits the request, load it first with skill_view:"
DESCRIBED_BYTES = 2400
NAMED_BYTES = 900
SUMMARY_CHARACTERS = 160


def index(skills: Sequence[Skill]) -> str:
    """The first are described, the next are named, and the rest are counted."""
    lines = _within(DESCRIBED_BYTES, map(summary, skills))
    rest = skills[len(lines) :]
    if names := _within(NAMED_BYTES, (skill.name for skill in rest)):
        lines.append(f"Also: {', '.join(names)}")
    if unnamed := len(rest) - len(names):
        lines.append(f"There are {unnamed} more. To search them, give skill_view keywords as name.")
    return "\n".join([HEADING, *lines])


def summary(skill: Skill) -> str:
    text = skill.description
    if len(text) > SUMMARY_CHARACTERS:
        text = f"{text[: SUMMARY_CHARACTERS - 1].rstrip()}…"
    return f"- {skill.name}: {text}"


def _within(budget: int, texts: Iterable[str]) -> list[str]:
    def fits(text: str) -> bool:
        nonlocal budget
        budget -= len(text.encode()) + len(", ")
        return budget >= 0

    return list(itertools.takewhile(fits, texts))
