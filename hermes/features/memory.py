"""Memory: its share of the prompt, its tool and its command."""

from functools import partial

from agent.recall.memory_prompt import memory_layer, memory_note
from agent.recall.memory_writes import MemoryWrites
from agent.tools.memory import memory_tool
from gateway.commands.memory import memory_command
from hermes.core import Core


async def install(core: Core) -> None:
    writes, redact = MemoryWrites(core.household), core.household.redact
    core.context.layers["memory"] = partial(memory_layer, redact)
    core.context.notes.append(partial(memory_note, redact))
    core.context.keepers.append(writes.keep)
    core.tools.add(memory_tool(writes))
    core.commands.add(memory_command(writes))
