"""/context, /compress and /model."""

import asyncio
import contextlib
import difflib
from dataclasses import dataclass

from agent.context.window import ContextBuilder
from agent.meter import ModelMeter
from agent.model import ModelError
from agent.parking import parked
from agent.registry import ToolRegistry
from gateway.commands.registry import Command, CommandCall, ModelUse, Response
from gateway.outbound.parts import MAX_COMMAND_BYTES
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.content import Button
from profiles.people.identity import Role
from profiles.settings.edit import set_in_section
from profiles.settings.profile import ProfileSettings
from profiles.store.database import Transaction

MAX_BUTTONS = 10
_UNPRICED = " It is not under `models` in the settings, so its cost is not counted."


@dataclass(frozen=True)
class ContextCommands:
    """The commands that show and compress the model's context, and choose the model."""

    context: ContextBuilder
    meter: ModelMeter
    tools: ToolRegistry

    def commands(self) -> list[Command]:
        return [
            Command(
                "context",
                "Show what fills the model's window",
                self._context,
                model_use={"*": ModelUse.READ},
            ),
            Command("compress", "Summarise the conversation so far, to make room", self._compress),
            Command(
                "model",
                "List the models, or switch to one",
                self._model,
                model_use={"": ModelUse.READ, "*": ModelUse.CHANGE},
            ),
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
            return await self._list(call)
        name = await self._find(call)
        config = call.turn.profile.config
        await asyncio.to_thread(set_in_section, config, ProfileSettings, {"model": name})

        async def wake(tx: Transaction) -> None:
            await parked.wake_for_new_model(tx, call.turn.profile.name, name, call.turn.started_at)

        models = self.meter.models
        unpriced = name not in models.names and any(models.prices(models.names[0]))
        return Response(f"Now using `{name}`.{_UNPRICED if unpriced else ''}", write=wake)

    async def _list(self, call: CommandCall) -> Response:
        names = self.meter.models.names
        current = self.meter.model_name(call.turn) or names[0]
        lines, buttons = [], []
        for number, name in enumerate(names, 1):
            in_use = " (in use)" if name == current else ""
            lines.append(f"{number}. `{name}`{in_use}{_price(*self.meter.models.prices(name))}")
            if name != current:
                fits = len(f"/model {name}".encode()) <= MAX_COMMAND_BYTES
                buttons.append(Button(name[-60:], f"/model {name if fits else number}"))
        if not await self.meter.may_use(call.turn, current):
            lines.append(f"\n`{current}` is no longer set up. Choose one of these.")
        elif current not in names:
            lines.append(f"\n`{current}`, from the provider's own list, is in use.")
        return Response("\n".join(lines), buttons=buttons[:MAX_BUTTONS])

    async def _find(self, call: CommandCall) -> str:
        """A model, by its name, its number in the list, or a unique part of its name."""
        names, wanted, listed = self.meter.models.names, call.arguments, []
        known = {str(n): name for n, name in enumerate(names, 1)} | {name: name for name in names}
        if wanted in known:
            return known[wanted]
        if call.turn.identity.role is Role.OWNER:
            with contextlib.suppress(ConnectionError):
                listed = await self.meter.models.listed()
        for name in (wanted, f"{wanted}:latest"):  # Ollama lists its default tag
            if name in listed:
                return name
        matches = [name for name in names if wanted.casefold() in name.casefold()]
        if len(matches) != 1:
            others = [name for name in listed if name not in names]
            near = ", ".join(difflib.get_close_matches(wanted, others, n=MAX_BUTTONS, cutoff=0))
            more = f" The provider also has, among others: {near}." if near else ""
            raise HermesError(f"Name one of these models: {', '.join(matches or names)}.{more}")
        return matches[0]


def _price(read: float | None, written: float | None) -> str:
    if read is None and written is None:
        return ""
    return f": {read or 0:g} in and {written or 0:g} out, for a million tokens"
