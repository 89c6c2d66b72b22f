"""`run_procedure`, through which the agent, and so another procedure, calls a live one."""

import asyncio
from dataclasses import replace

from agent.learning.procedure.interpreter import Execution
from agent.learning.procedure.results import ProcedureStopped
from agent.learning.procedure.slots import paths_of
from agent.learning.routing.executor import ProcedureExecutor, context_of
from agent.learning.routing.index import RoutingIndex
from agent.tool import Output
from agent.turn import Turn
from profiles.base.errors import HermesError

CALLED = "/procedure-"  # in a run's key, once for each level
MAX_DEPTH = 3


async def call_by_name(
    executor: ProcedureExecutor, index: RoutingIndex, turn: Turn, name: str, given: dict[str, str]
) -> Output:
    """Run a live procedure's reads, and return their results."""
    offered = {
        version.procedure.name: version
        for version in index.versions.values()
        if version.serves(turn.identity.person)
        and not version.procedure.effects
        and version.id not in turn.routing.withheld
    }
    if (version := offered.get(name)) is None:
        listed = (f"{n} ({', '.join(v.procedure.slots)})" for n, v in offered.items())
        raise HermesError(
            f"No procedure of that name can be run. Live: {'; '.join(listed) or 'none'}."
        )
    slots, exists = version.slots, paths_of(turn.profile)
    values = await asyncio.to_thread(
        lambda: {each: slot.read(given.get(each, ""), exists) or "" for each, slot in slots.items()}
    )
    if unfit := [each for each, value in values.items() if not value]:
        raise HermesError(f"The procedure cannot take that {unfit[0]}. Use other tools.")
    if turn.key.count(CALLED) >= MAX_DEPTH:
        raise HermesError("Procedures are calling each other too deeply. Use other tools.")
    inner = replace(turn, key=f"{turn.key}{CALLED}{version.id}")
    execution, steps = (
        Execution(version.procedure, values, context_of(turn)),
        version.procedure.steps,
    )
    try:
        results = [await executor.read_outside_turn(inner, execution, step) for step in steps]
    except ProcedureStopped as stop:
        raise HermesError(f"The procedure stopped, because {stop}. Use other tools.") from None
    parts = [f"[{result.name}]\n{result.text}" if steps[1:] else result.text for result in results]
    return Output("\n\n".join(parts), untrusted=any(result.untrusted for result in results))
