"""`run_procedure`, through which the agent, and so another procedure, calls a live one."""

import asyncio
from dataclasses import replace

from agent.learning.procedure.interpreter import Execution
from agent.learning.procedure.results import ProcedureStopped
from agent.learning.procedure.slots import paths_of
from agent.learning.procedure.version import Version
from agent.learning.routing.executor import ProcedureExecutor, context_of
from agent.learning.routing.index import IndexCache
from agent.records import RUN_PROCEDURE
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import Turn
from profiles.base.errors import HermesError

CALLED = "/procedure-"  # in a run's key, once for each level
MAX_DEPTH = 3


class RunProcedure(Arguments):
    name: str
    values: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it


def procedure_tool(executor: ProcedureExecutor, indexes: IndexCache) -> Tool[RunProcedure]:
    async def run(arguments: RunProcedure, context: ToolContext) -> Output:
        turn, index = context.turn, await indexes.of(context.profile.name)
        offered = {
            version.procedure.name: version
            for version in (index.serving(turn.identity.person) if index else ())
            if not version.procedure.effects and version.id not in turn.routing.withheld
        }
        if arguments.name not in offered:
            live = "; ".join(f"{n} ({', '.join(v.procedure.slots)})" for n, v in offered.items())
            raise HermesError(f"No procedure of that name can be run. Live: {live or 'none'}.")
        return await _read(executor, turn, offered[arguments.name], arguments.values)

    return Tool(
        name=RUN_PROCEDURE,
        description="Run a learned procedure, with values for its slots.",
        arguments=RunProcedure,
        handler=run,
        action=Action(Effect.READ),
        rare=True,
    )


async def _read(
    executor: ProcedureExecutor, turn: Turn, version: Version, given: dict[str, str]
) -> Output:
    values, exists, steps = {}, paths_of(turn.profile), version.procedure.steps
    for name, slot in version.slots.items():
        if not (value := await asyncio.to_thread(slot.read, given.get(name, ""), exists)):
            raise HermesError(f"The procedure cannot take that {name}. Use other tools.")
        values[name] = value
    if turn.key.count(CALLED) >= MAX_DEPTH:
        raise HermesError("Procedures are calling each other too deeply. Use other tools.")
    inner = replace(turn, key=f"{turn.key}{CALLED}{version.id}")
    execution = Execution(version.procedure, values, context_of(turn))
    try:
        results = [await executor.read_outside_turn(inner, execution, step) for step in steps]
    except ProcedureStopped as stop:
        raise HermesError(f"The procedure stopped, because {stop}. Use other tools.") from None
    parts = [f"[{result.name}]\n{result.text}" if steps[1:] else result.text for result in results]
    return Output("\n\n".join(parts), untrusted=any(result.untrusted for result in results))
