"""Asks one model again after a failure that may pass."""

import itertools
import logging
import random

from agent.model import Failure, Model, ModelError, OnText, Reply, Request, ignore_text
from profiles.clock import Clock

log = logging.getLogger(__name__)

PAUSES = {
    Failure.RATE: (1, 3, 8),
    Failure.OVERLOAD: (0.5, 1.5, 4),
    Failure.EMPTY: (0, 0),
    Failure.CUT_OFF: (0, 0),
}
LONGEST_PAUSE = 20  # a longer Retry-After is left to the next model
PATIENCE = 120  # no new attempt begins after this many seconds


class Retrying:
    def __init__(self, model: Model, clock: Clock) -> None:
        self._model = model
        self._clock = clock

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        give_up = self._clock.now() + PATIENCE
        attempts = itertools.count()
        while True:
            try:
                return await self._model.complete(request, on_text)
            except ModelError as error:
                pause = _pause(error, next(attempts))
                if pause is None or self._clock.now() > give_up:
                    raise
                log.info("Asking again in %.1f s: %s", pause, error)
            await self._clock.sleep(pause)


def _pause(error: ModelError, attempt: int) -> float | None:
    pauses = PAUSES.get(error.kind, ())
    if attempt >= len(pauses) or (error.retry_after or 0) > LONGEST_PAUSE:
        return None
    # The spread keeps conversations that failed together from coming back together.
    return (error.retry_after or pauses[attempt]) * random.uniform(1, 1.25)
