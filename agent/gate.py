"""The one gate for the model: every call is counted, and no secret passes in either direction."""

from dataclasses import dataclass, replace

from agent.model import Model, OnText, Reply, Request, ignore_text
from agent.providers.resolve import Models, Task
from agent.turn import Turn
from profiles.household import Household
from profiles.secrets.redaction import Redactor


class ModelGate:
    def __init__(self, household: Household, models: Models) -> None:
        self.models, self._redact = models, household.redact

    def model_name(self, turn: Turn) -> str | None:
        return turn.model or turn.profile.settings.model

    def model(self, turn: Turn, task: Task | None = None) -> Model:
        """The model for a turn, or for a side task of it, with its calls charged to that turn."""
        inner = self.models.for_task(task) if task else None
        return _Gated(inner or self.models.named(self.model_name(turn)), turn, self._redact)


@dataclass(frozen=True)
class _Gated:
    inner: Model
    turn: Turn
    redact: Redactor

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        # Messages were redacted as they came in; the prompt is read from files.
        request = replace(request, system=self.redact(request.system))
        reply = await self.inner.complete(request, lambda text: on_text(self.redact.partial(text)))
        spending = self.turn.spending
        spending.model_calls += 1
        spending.input_tokens += reply.usage.input_tokens
        spending.output_tokens += reply.usage.output_tokens
        return replace(reply, message=replace(reply.message, text=self.redact(reply.message.text)))
