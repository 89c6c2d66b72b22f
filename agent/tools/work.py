"""The `board` and `goal` tools. What waits for a person's go-ahead, only a person can release."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import Turn
from profiles.errors import HermesError

if TYPE_CHECKING:
    from agent.work.desk import Desk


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


def work_tools(desk_for: Callable[[Turn], "Desk"]) -> list[Tool[Any]]:
    async def board(call: BoardCall, context: ToolContext) -> Output | str:
        desk = desk_for(context.turn)
        if call.action == "show":
            return _shown(desk, await desk.show_tasks(call.id))
        if call.action == "add":
            given = (call.text, call.lane, call.needs, call.checks, call.repository)
            return await desk.commit(await desk.add_task(*given))
        if call.id is None or (call.action == "link" and not call.needs):
            raise HermesError("Give the task's id, and for link also its needs.")
        if call.action == "link":
            return await desk.commit(desk.link(call.id, call.needs))
        return await desk.commit(desk.move_task(call.action, call.id))

    async def goal(call: GoalCall, context: ToolContext) -> Output | str:
        desk = desk_for(context.turn)
        if call.action == "show":
            return _shown(desk, await desk.show_goals(call.id))
        if call.action == "set":
            return await desk.commit(await desk.set_goal(call.text, call.repository, None, None))
        if call.action == "answer":
            return await desk.commit(desk.answer(call.id, call.text))
        return await desk.commit(desk.steer_goal(call.action, call.id))

    return [
        Tool(
            name="board",
            description="The Kanban board: add tasks that workers do in the background, with "
            "dependencies, and show, block, retry or drop them. Results come to this chat.",
            arguments=BoardCall,
            handler=board,
            action=_action,
            rare=True,
        ),
        Tool(
            name="goal",
            description="Set a long goal or project, which is planned, built, checked and "
            "reviewed in the background; or show, answer, pause or cancel one.",
            arguments=GoalCall,
            handler=goal,
            action=_action,
            rare=True,
        ),
    ]


def _shown(desk: "Desk", text: str) -> Output:
    return Output(text, untrusted=any(each.untrusted for each in desk.shown))


def _action(call: BoardCall | GoalCall, _: ToolContext) -> Action:
    if call.action == "show":
        return Action(Effect.READ)
    return Action(Effect.IRREVERSIBLE, "delegate", lasting=True)
