"""The results of tasks: their totals, and the file from which an evaluation resumes."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

_SUMMED = ("passed", "model_calls", "tool_calls", "input_tokens", "output_tokens")


@dataclass(frozen=True, kw_only=True)
class Result:
    """How one task went."""

    task: str
    set: str
    language: str
    passed: bool
    problems: list[str]
    answer: str
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    seconds: float
    rewards: dict[str, float]  # each is the mean over the task's turns
    conversation: list[dict[str, str]]  # the last one, if the task has several


def totals(results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """By set. They are never added up: the prompt was tuned on one and not on another."""
    sets: dict[str, list[Result]] = {}
    for result in results:
        sets.setdefault(result.set, []).append(result)
    return {
        name: {"tasks": len(own)} | {key: sum(getattr(r, key) for r in own) for key in _SUMMED}
        for name, own in sets.items()
    }


@dataclass(frozen=True)
class ResultsFile:
    """JSON lines that are only ever added to. Each has the key of the task and set-up it is of."""

    path: Path

    def read(self) -> dict[str, Result]:
        """The latest result for each key."""
        found = {}
        for line in self.path.read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError, KeyError):  # cut off by a crash
                saved = json.loads(line)
                found[saved["key"]] = Result(**saved["result"])
        return found

    def prepare(self) -> None:
        """Fail now, and not after a task, if it cannot be written. End a line that was cut off."""
        with self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, 2)
                file.write(b"" if file.read(1) == b"\n" else b"\n")

    def add(self, key: str, model: str, result: Result) -> None:
        line = {"key": key, "model": model, "result": asdict(result)}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
