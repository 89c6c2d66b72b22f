"""Putting a turn's messages behind the prompt and the session's history."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal

from agent.context.prompt import Layer, system_prompt
from agent.gate import ModelGate
from agent.messages import Message, UserMessage
from agent.model import Model, OnText, Reply, Request, ignore_text
from agent.recall.history import History
from agent.turn import Turn, is_untrusted
from profiles.household import Household


class Context:
    def __init__(self, household: Household, gate: ModelGate) -> None:
        self._db, self._gate = household.db, gate
        self.layers: dict[Literal["memory", "skills"], Layer] = {}
        # Each may add a note for this turn alone, such as memories that bear on the request.
        self.notes: list[Layer] = []
        # Each is given the facts that are worth keeping from turns about to be summarised.
        self.keepers: list[Callable[[Turn, Sequence[str]], Awaitable[None]]] = []

    async def open(self, turn: Turn) -> Model:
        """A model that is given only the turn's own messages, and sees all that it needs."""
        history = History(self._db, turn.profile)
        earlier = [] if turn.session is None else await history.messages(turn.session)
        turn.untrusted_history |= any(map(is_untrusted, earlier))
        for note in () if turn.journaled else self.notes:
            if text := await note(turn):
                turn.messages.insert(0, UserMessage(text))
        system = await system_prompt(turn, self.layers)
        return _Window(self._gate.model(turn), system, earlier, turn.profile.zone)


@dataclass(frozen=True)
class _Window:
    inner: Model
    system: str
    earlier: Sequence[Message]
    zone: tzinfo

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        messages = [_stamped(message, self.zone) for message in (*self.earlier, *request.messages)]
        request = replace(request, system=self.system, messages=messages)
        return await self.inner.complete(request, on_text)


def _stamped(message: Message, zone: tzinfo) -> Message:
    """The time goes with each message, not in the prompt, so that the prefix never changes."""
    if not isinstance(message, UserMessage) or message.at is None:
        return message
    stamp = f"[{datetime.fromtimestamp(message.at, zone):%a %Y-%m-%d %H:%M %Z}]"
    speaker = f" {message.author}:" if message.author else ""
    return replace(message, text=f"{stamp}{speaker} {message.text}")
