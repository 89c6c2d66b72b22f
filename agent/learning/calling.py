"""`run_procedure`, through which the agent, and so another procedure, calls a live one."""

import asyncio
from dataclasses import replace

from agent.learning.performer import Performer
from agent.learning.results import Stop
from agent.learning.shelf import Shelf, world_of
from agent.tool import Output
from agent.turn import Turn
from profiles.errors import HermesError

CALLED = "/procedure-"  # in a run's key, once for each level
MAX_DEPTH = 3


async def call_by_name(
    performer: Performer, shelf: Shelf, turn: Turn, name: str, given: dict[str, str]
) -> Output:
    offered = {
        version.procedure.name: version
        for version in shelf.versions.values()
        if version.serves(turn.identity.person)
        and version.procedure.reads_only
        and version.id not in turn.route.withheld
    }
    if (version := offered.get(name)) is None:
        listed = (f"{n} ({', '.join(v.procedure.slots)})" for n, v in offered.items())
        raise HermesError(
            f"No procedure of that name can be run. Live: {'; '.join(listed) or 'none'}."
        )
    slots, world = version.signature(proven=True).slots, world_of(turn.profile, turn.started_at)
    read = await asyncio.to_thread(
        lambda: {each: slot.read(given.get(each, ""), world) for each, slot in slots.items()}
    )
    if unfit := [each for each, value in read.items() if not value]:
        raise HermesError(f"The procedure cannot take that {unfit[0]}. Use other tools.")
    if turn.key.count(CALLED) >= MAX_DEPTH:
        raise HermesError("Procedures are calling each other too deeply. Use other tools.")
    values = version.spelled({each: value or "" for each, value in read.items()})
    inner = replace(turn, key=f"{turn.key}{CALLED}{version.id}")
    try:
        text, untrusted = await performer.aside(inner, version.procedure, values)
    except Stop as stop:
        raise HermesError(f"The procedure stopped, because {stop}. Use other tools.") from None
    return Output(text, untrusted=untrusted)
