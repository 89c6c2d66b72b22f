"""/context, /compress and /model."""

import asyncio
from dataclasses import dataclass

from agent.context.window import ContextBuilder
from agent.meter import ModelMeter
from agent.model import ModelError
from agent.parking import parked
from agent.registry import ToolRegistry
from gateway.commands.registry import Command, CommandCall, Response
from gateway.outbound.parts import MAX_COMMAND_BYTES
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.content import Button
from profiles.settings.edit import set_in_section
from profiles.settings.profile import ProfileSettings
from profiles.store.database import Transaction

MAX_BUTTONS = 10


@dataclass(frozen=True)
class ContextCommands:
    """The commands that show and compress the model's context, and choose the model."""

    context: ContextBuilder
    meter: ModelMeter
    tools: ToolRegistry

    def commands(self) -> list[Command]:
        return [
            Command("context", "Show what fills the model's window", self._context),
            Command("compress", "Summarise the conversation so far, to make room", self._compress),
            Command("model", "List the models, or switch to one", self._model),
        ]

    async def _context(self, call: CommandCall) -> str:
        window, parts = await self.context.usage(call.turn, self.tools.offered(call.turn))
        used = sum(parts.values())
        lines = [f"- {name}: {size:,}" for name, size in parts.items() if size]
        return "\n".join([f"About {used:,} of {window:,} tokens ({used / window:.0%}):", *lines])

    async def _compress(self, call: CommandCall) -> str:
        turn = call.turn
        try:
            done = await cancel_on(
                turn.stop.wait(), self.context.compress(turn, self.tools.offered(turn))
            )
        except ModelError as error:
            raise HermesError(f"Summarising failed, and nothing was changed. {error}") from error
        if done is None:
            return "Stopped."
        if not done:
            return "There is nothing to compress."
        return f"Summarised. The originals stay searchable.\n\n{await self._context(call)}"

    async def _model(self, call: CommandCall) -> Response:
        if not call.arguments:
            return self._list(call)
        name = self._find(call.arguments)
        config = call.turn.profile.config
        await asyncio.to_thread(set_in_section, config, ProfileSettings, {"model": name})

        async def wake(tx: Transaction) -> None:
            await parked.wake_for_new_model(tx, call.turn.profile.name, name, call.turn.started_at)

        return Response(f"Now using `{name}`.", write=wake)

    def _list(self, call: CommandCall) -> Response:
        names = self.meter.models.names
        current = self.meter.model_name(call.turn) or names[0]
        lines, buttons = [], []
        for number, name in enumerate(names, 1):
            lines.append(f"{number}. `{name}`{' (in use)' if name == current else ''}")
            if name != current:
                fits = len(f"/model {name}".encode()) <= MAX_COMMAND_BYTES
                buttons.append(Button(name[-60:], f"/model {name if fits else number}"))
        if current not in names:
            lines.append(f"\n`{current}` is no longer set up. Choose one of these.")
        return Response("\n".join(lines), buttons=buttons[:MAX_BUTTONS])

    def _find(self, wanted: str) -> str:
        """A model, by its name, its number in the list, or a unique part of its name."""
        names = self.meter.models.names
        known = {str(n): name for n, name in enumerate(names, 1)} | {name: name for name in names}
        if wanted in known:
            return known[wanted]
        matches = [name for name in names if wanted.casefold() in name.casefold()]
        if len(matches) != 1:
            raise HermesError(f"Name one of these models: {', '.join(matches or names)}.")
        return matches[0]
