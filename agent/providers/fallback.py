"""The fallback chain of models, and the cooldown of one that has failed."""

import logging
from collections.abc import Sequence

from agent.model import Failure, Model, ModelError, OnText, Reply, Request, ignore_text
from profiles.base.clock import Clock

log = logging.getLogger(__name__)

# The other failures belong to one request, and say nothing about the model.
COOLDOWNS = {Failure.AUTH: 600, Failure.QUOTA: 600, Failure.RATE: 60, Failure.OVERLOAD: 30}
LONGEST_COOLDOWN = 3600


class CooldownModel:
    """A model with a cooldown after each failure, shared by every chain that it is in."""

    def __init__(self, model: Model, clock: Clock) -> None:
        self._model = model
        self._clock = clock
        self._ready_at = 0.0

    def seconds_left(self) -> float:
        return max(0, self._ready_at - self._clock.now())

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        try:
            reply = await self._model.complete(request, on_text)
        except ModelError as error:
            if error.kind in COOLDOWNS:
                seconds = min(error.retry_after or COOLDOWNS[error.kind], LONGEST_COOLDOWN)
                self._ready_at = self._clock.now() + seconds
            raise
        self._ready_at = 0
        return reply


class FallbackChain:
    """Models that are tried in order until one answers."""

    def __init__(self, models: Sequence[CooldownModel]) -> None:
        self._models = list(dict.fromkeys(models))

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        """A cooling model goes to the back, not out: trying it is better than no answer."""
        errors: dict[CooldownModel, ModelError] = {}
        for model in sorted(self._models, key=CooldownModel.seconds_left):
            try:
                return await model.complete(request, on_text)
            except ModelError as error:
                if error.kind is Failure.OVERFLOW:
                    raise
                errors[model] = error
                if len(self._models) > 1:  # or else the caller reports it
                    log.warning("%s", error)
        raise _error_to_report([errors[model] for model in self._models])


def _error_to_report(errors: Sequence[ModelError]) -> ModelError:
    """The first model's error, unless only a later model's failure is transient."""
    first, transient = errors[0], [error for error in errors if error.is_transient]
    if not transient or first.kind not in COOLDOWNS:
        return first
    soonest = min(error.retry_after or 0 for error in transient)
    return ModelError(transient[0].kind, str(transient[0]), retry_after=soonest or None)
