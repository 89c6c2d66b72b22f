"""The `board` and `goal` tools. What waits for a person's go-ahead, only a person can release."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from agent.safety.questions import named
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import Turn
from agent.work.service import Change, WorkService
from profiles.base.errors import HermesError

_QUESTIONS = {
    "add": "Work on {text} in the background",
    "link": "Have task {task} wait for other tasks",
    "block": "Put task {task} on hold",
    "retry": "Try task {task} again",
    "drop": "Drop task {task}",
    "set": "Plan and work on the goal {text} in the background",
    "answer": "Plan {goal} anew with the answer {text}",
    "pause": "Pause {goal}",
    "cancel": "Cancel {goal}",
}


class BoardCall(Arguments):
    action: Literal["show", "add", "link", "block", "retry", "drop"]
    id: int | None = Field(None, description="Without it, show lists the board")
    text: str = Field("", description="All that the worker needs: it sees none of this chat")
    lane: str = Field("", description="By default chosen from the text")
    needs: list[int] = Field([], description="Tasks that come first, and hand on their results")
    checks: list[str] = Field([], description="Shell commands that must pass")
    repository: str = Field("", description="A git repository's path, for a coding task")


class GoalCall(Arguments):
    action: Literal["show", "set", "answer", "pause", "cancel"]
    id: int | None = None
    text: str = Field("", description="The goal in full, or the person's answer to its questions")
    repository: str = Field("", description="A git repository's path, for a coding goal")


def work_tools(service_for: Callable[[Turn], WorkService]) -> list[Tool[Any]]:
    async def board(call: BoardCall, context: ToolContext) -> Output | str:
        service = service_for(context.turn)
        if call.action == "show":
            return _shown(service, await service.show_tasks(call.id))
        return await service.commit(await _board_change(service, call))

    async def goal(call: GoalCall, context: ToolContext) -> Output | str:
        service = service_for(context.turn)
        if call.action == "show":
            return _shown(service, await service.show_goals(call.id))
        return await service.commit(await _goal_change(service, call))

    async def describe(call: BoardCall | GoalCall, context: ToolContext) -> str:
        if call.action == "show":
            return ""
        service = service_for(context.turn)
        change = (
            _board_change(service, call)
            if isinstance(call, BoardCall)
            else _goal_change(service, call)
        )
        await service.dry_run(await change)
        goal = f"goal {call.id}" if call.id else "the goal under way"
        return _QUESTIONS[call.action].format(text=named(call.text), task=call.id, goal=goal)

    return [
        Tool(
            name="board",
            description="The Kanban board: add tasks that workers do in the background, with "
            "dependencies, and show, block, retry or drop them. Results come to this chat.",
            arguments=BoardCall,
            handler=board,
            action=_action,
            describe=describe,
            rare=True,
        ),
        Tool(
            name="goal",
            description="Set a long goal or project, which is planned, built, checked and "
            "reviewed in the background; or show, answer, pause or cancel one.",
            arguments=GoalCall,
            handler=goal,
            action=_action,
            describe=describe,
            rare=True,
        ),
    ]


async def _board_change(service: WorkService, call: BoardCall) -> Change:
    if call.action == "add":
        return await service.add_task(
            call.text, call.lane, call.needs, call.checks, call.repository
        )
    if call.id is None or (call.action == "link" and not call.needs):
        raise HermesError("Give the task's id, and for link also its needs.")
    if call.action == "link":
        return service.link(call.id, call.needs)
    return service.move_task(call.action, call.id)


async def _goal_change(service: WorkService, call: GoalCall) -> Change:
    if call.action == "set":
        return await service.set_goal(call.text, call.repository, None, None)
    if call.action == "answer":
        return service.answer(call.id, call.text)
    return service.steer_goal(call.action, call.id)


def _shown(service: WorkService, text: str) -> Output:
    return Output(text, untrusted=any(each.untrusted for each in service.shown))


def _action(call: BoardCall | GoalCall, _: ToolContext) -> Action:
    if call.action == "show":
        return Action(Effect.READ)
    return Action(Effect.IRREVERSIBLE, "delegate", lasting=True)
