"""Retries of one model after a transient failure."""

import logging
import random
from collections import Counter

from agent.model import Failure, Model, ModelError, OnText, Reply, Request, ignore_text
from profiles.base.clock import Clock

log = logging.getLogger(__name__)

PAUSES = {
    Failure.RATE: (1, 3, 8),
    Failure.OVERLOAD: (0.5, 1.5, 4),
    Failure.EMPTY: (0, 0),
    Failure.CUT_OFF: (0, 0),
}
LONGEST_PAUSE = 20  # in all; a longer wait is left to the next model, or parks the turn
RETRY_DEADLINE_SECONDS = 120  # no new attempt begins after this many seconds


class RetryingModel:
    """A model that retries a failed request a few times, with short pauses."""

    def __init__(self, model: Model, clock: Clock, *, has_fallback: bool) -> None:
        self._model, self._clock, self._has_fallback = model, clock, has_fallback

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        began, paused, failures = self._clock.now(), 0.0, Counter[Failure]()
        while True:
            try:
                return await self._model.complete(request, on_text)
            except ModelError as error:
                if error.kind is Failure.RATE and request.on_limit and not self._has_fallback:
                    request.on_limit(error.retry_after)
                pauses = PAUSES.get(error.kind, ())[failures[error.kind] :]
                if not pauses or (error.is_transient and not request.quick_retries):
                    raise
                paused += (pause := error.retry_after or pauses[0])
                if paused > LONGEST_PAUSE or self._is_late(began, failures.total()):
                    raise
                log.info("Retrying in %.1f s: %s", pause, error)
                failures[error.kind] += 1
            # The jitter keeps conversations that failed together from retrying together.
            await self._clock.sleep(pause * random.uniform(1, 1.25))

    def _is_late(self, began: float, retries: int) -> bool:
        """A request that hung is sent once more, unless another model can take it."""
        return self._clock.now() - began > RETRY_DEADLINE_SECONDS and (
            self._has_fallback or retries > 0
        )
