"""Memory: its share of the prompt, its tool and its command."""

from collections.abc import Sequence

from agent.memory.prompt import MemoryPrompt
from agent.memory.tool import memory_tool
from agent.memory.writes import MemoryWrites
from agent.turn import Turn
from hermes.features.memory.commands import memory_command
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    writes, redact = MemoryWrites(core.household), core.household.redact

    async def keep(turn: Turn, facts: Sequence[str]) -> None:
        if "memory" in core.tools.granted(turn):
            await writes.keep(turn, facts)

    async def window_of(turn: Turn) -> int:
        name, models = core.gate.model_name(turn), core.gate.models
        return await models.context_length(name if name in models.names else None)

    prompt = MemoryPrompt(redact, window_of)
    core.context.layers["memory"] = prompt.layer
    core.context.notes.append(prompt.note)
    core.context.cautions.append(prompt.caution)
    core.context.keepers.append(keep)
    core.tools.add(memory_tool(writes))
    core.commands.add(memory_command(writes))
