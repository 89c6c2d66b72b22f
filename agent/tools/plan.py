"""`todo`: the plan of a conversation."""

import contextlib
from typing import Literal

from agent.context.plan import TODO, Plan, write_plan
from agent.context.window import ContextBuilder
from agent.events import Planned, Step
from agent.registry import USE_TOOL, ToolRegistry
from agent.tool import Action, Arguments, Effect, Tool, ToolContext
from agent.turn import Turn
from profiles.base.errors import HermesError

MAX_STEPS = 30
MAX_STEP_LENGTH = 200


class Item(Arguments):
    id: str = ""
    content: str = ""
    status: Literal["pending", "in_progress", "completed", "cancelled"] | None = None


class Todo(Arguments):
    todos: list[Item] | None = None
    merge: bool = False


def todo_tool(context: ContextBuilder, registry: ToolRegistry) -> Tool[Todo]:
    async def todo(arguments: Todo, call: ToolContext) -> str:
        plan = await context.plan(call.turn)
        for earlier in _calls_before(arguments, call.turn, registry):
            with contextlib.suppress(HermesError):  # its own result says so
                plan = _changed(plan, earlier)
        plan = _changed(plan, arguments)
        call.turn.emit(Planned(tuple(plan.values())))
        return write_plan(plan)

    return Tool(
        name=TODO,
        description="Set your plan for work of many steps. merge updates items by id.",
        arguments=Todo,
        handler=todo,
        action=Action(Effect.READ),
    )


def _calls_before(own: Todo, turn: Turn, registry: ToolRegistry) -> list[Todo]:
    """A reply's reads run side by side, so each call works out what those before it do."""
    calls = []
    for call in turn.open_calls():
        if call.name in (TODO, USE_TOOL.name):
            with contextlib.suppress(HermesError):
                if isinstance(arguments := registry.prepare(call, turn).arguments, Todo):
                    calls.append(arguments)
    return calls[: max((i for i, each in enumerate(calls) if each == own), default=0)]


def _changed(plan: Plan, change: Todo) -> Plan:
    if change.todos is None:
        return plan
    steps = dict(plan) if change.merge else {}
    for item in change.todos:
        unused = (str(n) for n in range(1, len(steps) + 2) if str(n) not in steps)
        key = "-".join(item.id.split())[:40] or next(unused)
        old = steps.get(key, Step("", "pending"))
        text = " ".join(item.content.split()) or old.text
        if not 0 < len(text) <= MAX_STEP_LENGTH:
            raise HermesError(f"Item {key} needs content of 1 to {MAX_STEP_LENGTH} characters.")
        steps[key] = Step(text, item.status or old.status)
        if len(steps) > MAX_STEPS:
            raise HermesError(f"A plan has at most {MAX_STEPS} items. Drop the finished ones.")
    return steps
