"""Memory: its share of the prompt, its tool and its command."""

from collections.abc import Sequence

from agent.memory.prompt import MemoryPrompt
from agent.memory.tool import memory_tool
from agent.memory.writes import MemoryWrites
from agent.turn import Turn
from hermes.features.memory.commands import memory_command
from hermes.runtime.app import App


async def install(app: App) -> None:
    writes, redact = MemoryWrites(app.ctx), app.ctx.redact

    async def keep(turn: Turn, facts: Sequence[str]) -> None:
        if "memory" in app.tools.granted(turn):
            await writes.keep(turn, facts)

    async def window_of(turn: Turn) -> int:
        name, models = app.meter.model_name(turn), app.meter.models
        return await models.context_length(name if name in models.names else None)

    prompt = MemoryPrompt(redact, window_of)
    app.context.layers["memory"] = prompt.layer
    app.context.notes.append(prompt.note)
    app.context.cautions.append(prompt.caution)
    app.context.on_compaction.append(keep)
    app.tools.add(memory_tool(writes))
    app.commands.add(memory_command(writes))
