"""/board and /goal."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast, get_args

from agent.turn import Turn
from agent.work.service import WorkService
from gateway.commands.registry import Command, CommandCall, Response
from profiles.base.errors import HermesError
from profiles.settings.budgets import read_tokens
from profiles.settings.work import Autonomy

BOARD_HELP = (
    "Write `/board`, `/board ID`, `/board link ID NEEDED_ID`, `/board block|release|retry|drop ID` "
    'or `/board add [--lane NAME] [--needs ID] [--repo PATH] [--check "COMMAND"] TEXT`.'
)
GOAL_HELP = (
    "Write `/goal [--repo PATH] [--autonomy low|medium|high] [--budget 500k] TEXT`, "
    "`/goal status|pause|resume|cancel [ID]` or `/goal answer ID TEXT`."
)
_ID = r"#?([0-9]{1,18})"
# Phones turn two hyphens into a dash, and straight quotes into curly ones.
_OPTION = r"""(?:--|—)([a-z]+)(?:=|\s+|$)(?:"([^"]*)"|“([^”]*)”|'([^']*)'|‘([^’]*)’|(\S*))\s*"""


@dataclass(frozen=True)
class WorkCommands:
    """The chat commands for the board and for goals."""

    service_for: Callable[[Turn], WorkService]

    def commands(self) -> list[Command]:
        return [
            Command(
                "board",
                "Show the board of tasks, or change it",
                self._board,
                urgent=True,
                tool="board",
            ),
            Command(
                "goal",
                "Set a goal that works by itself, or steer one",
                self._goal,
                urgent=True,
                tool="goal",
            ),
        ]

    async def _board(self, call: CommandCall) -> str | Response:
        service, words = self.service_for(call.turn), call.arguments
        if found := _fullmatch(rf"(?:show|list)?\s*(?:{_ID})?", words):
            return Response(await service.show_tasks(_number(found[1])), as_written=True)
        if found := _fullmatch(rf"(block|release|retry|drop)\s+{_ID}", words):
            return Response(write=service.move_task(found[1].lower(), int(found[2])))
        if found := _fullmatch(rf"link\s+{_ID}\s+{_ID}", words):
            return Response(write=service.link(int(found[1]), [int(found[2])]))
        if not (found := _fullmatch(r"add\s+(.*)", words)):
            raise HermesError(BOARD_HELP)
        options, text = _options(found[1], ("lane", "needs", "repo", "check"), BOARD_HELP)
        needs = [_fullmatch(_ID, need) for given in options["needs"] for need in given.split(",")]
        if not all(needs):
            raise HermesError("--needs takes the ids of tasks, such as `--needs 3,4`.")
        numbers = [int(need[1]) for need in needs if need]
        lane, repository = _last(options["lane"]), _last(options["repo"])
        change = await service.add_task(text, lane, numbers, options["check"], repository)
        return Response(write=change)

    async def _goal(self, call: CommandCall) -> str | Response:
        """A verb counts only by itself or before an id: "cancel my subscription" is a goal."""
        service, words = self.service_for(call.turn), call.arguments
        if found := _fullmatch(rf"(?:status|show|list)?\s*(?:{_ID})?", words):
            shown = await service.show_goals(_number(found[1]))
            return shown if service.shown else f"{shown} {GOAL_HELP}"
        if found := _fullmatch(rf"(pause|resume|cancel|stop)(?:\s+{_ID})?", words):
            verb = found[1].lower().replace("stop", "cancel")
            return Response(write=service.steer_goal(verb, _number(found[2])))
        if found := _fullmatch(rf"resume\s+{_ID}\.{_ID}", words):  # a checkpoint's button
            return Response(write=service.steer_goal("resume", int(found[1]), int(found[2])))
        found = _fullmatch(rf"answer(?:\s+{_ID}[:,]?)?(\s.*|)", words)
        if found and (found[1] or not found[2] or await service.awaits_an_answer()):
            return Response(write=service.answer(_number(found[1]), found[2]))
        if _fullmatch("help", words):
            return GOAL_HELP
        options, text = _options(words, ("repo", "autonomy", "budget"), GOAL_HELP)
        autonomy = _last(options["autonomy"]).lower() or None
        if autonomy not in (None, *get_args(Autonomy)):
            raise HermesError("--autonomy is low, medium or high.")
        level, budget = cast(Autonomy | None, autonomy), budget_in(_last(options["budget"]))
        return Response(write=await service.set_goal(text, _last(options["repo"]), level, budget))


def budget_in(text: str) -> int | None:
    try:
        return int(read_tokens(text)) if text else None
    except ValueError as error:
        raise HermesError(f"For --budget, {error}.") from None


def _options(text: str, known: tuple[str, ...], usage: str) -> tuple[dict[str, list[str]], str]:
    """The options at the start, and the rest as it was written."""
    options = defaultdict(list)
    while found := re.match(_OPTION, text):
        if found[1] not in known:
            raise HermesError(f"There is no option --{found[1]}. {usage}")
        options[found[1]].append("".join(filter(None, found.groups()[1:])))
        text = text[found.end() :]
    return options, text


def _fullmatch(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL | re.ASCII)


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _last(values: list[str]) -> str:
    return values[-1] if values else ""
