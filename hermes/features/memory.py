"""Memory: its share of the prompt, its tool and its command."""

from collections.abc import Sequence
from functools import partial

from agent.recall.memory_prompt import memory_layer, memory_note
from agent.recall.memory_writes import MemoryWrites
from agent.tools.memory import memory_tool
from agent.turn import Turn
from gateway.commands.memory import memory_command
from hermes.core import Core


async def install(core: Core) -> None:
    writes, redact = MemoryWrites(core.household), core.household.redact

    async def keep(turn: Turn, facts: Sequence[str]) -> None:
        if "memory" in core.tools.granted(turn):
            await writes.keep(turn, facts)

    core.context.layers["memory"] = partial(memory_layer, redact)
    core.context.notes.append(partial(memory_note, redact))
    core.context.keepers.append(keep)
    core.tools.add(memory_tool(writes))
    core.commands.add(memory_command(writes))
