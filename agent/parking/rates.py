"""A provider's rate, estimated from what got through, and the part of it that is kept free."""

import math
from collections import deque
from dataclasses import dataclass

from profiles.base.clock import Clock

LOOK_BACK_SECONDS = 60  # providers count by the minute or less
LONGEST_RETRY_AFTER = 120  # a longer one is a quota for the hour or the day
LONGEST_HOLD = LOOK_BACK_SECONDS + LONGEST_RETRY_AFTER
FEWEST_REQUESTS = 8  # fewer say little about a rate, and leave nothing to keep free
TRUSTED_SECONDS = 600  # and then the whole rate is tried again


@dataclass(eq=False)
class SentRequest:
    """One request to a model, as the rate estimate counts it."""

    at: float
    person: str
    refused: bool = False


class Rate:
    """An estimate of one model's rate limit, from this process's requests to it.

    Once the provider has refused one, the last quarter of its rate is kept for people who have
    lately used less than an eighth.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._sent = deque[SentRequest]()
        self._requests, self._seconds, self._learned_at = 0, 0.0, -math.inf

    def note_request(self, person: str) -> SentRequest:
        now, sent = self._clock.now(), self._sent
        if sent and sent[-1].at > now:  # the clock has been set back
            sent.clear()
        while sent and sent[0].at < now - LONGEST_HOLD:
            sent.popleft()
        sent.append(SentRequest(now, person))
        return sent[-1]

    def note_refusal(self, request: SentRequest, retry_after: float | None) -> None:
        """Estimate the limit from the busiest recent stretch. A later refusal corrects it."""
        request.refused = True
        if not retry_after or retry_after > LONGEST_RETRY_AFTER:
            return  # without one, it is as likely to be the provider's own load
        now, latest_first = self._clock.now(), reversed(self._within(LOOK_BACK_SECONDS))
        stretches = [(n, now + retry_after - each.at) for n, each in enumerate(latest_first, 1)]
        if stretches := stretches[FEWEST_REQUESTS - 1 :]:
            self._requests, self._seconds = max(stretches, key=lambda each: each[0] / each[1])
            if not self._is_known():
                self._learned_at = now

    def is_light_user(self, person: str) -> bool:
        """False while the rate is unknown."""
        return self._is_known() and not self._until_light(self._within(self._seconds), person)

    def seconds_to_wait(self, person: str) -> float:
        if not self._is_known():
            return 0
        recent = self._within(self._seconds)
        until_room = self._until_fewer(recent, self._requests * 3 // 4)
        return min(until_room, self._until_light(recent, person))

    def _until_light(self, recent: list[SentRequest], person: str) -> float:
        own = [each for each in recent if each.person == person]
        return self._until_fewer(own, self._requests // 8)

    def _until_fewer(self, recent: list[SentRequest], count: int) -> float:
        if len(recent) < count:
            return 0
        return max(recent[-count].at + self._seconds - self._clock.now(), 0)

    def _within(self, seconds: float) -> list[SentRequest]:
        now = self._clock.now()
        return [each for each in self._sent if now - seconds < each.at <= now and not each.refused]

    def _is_known(self) -> bool:
        return 0 <= self._clock.now() - self._learned_at < TRUSTED_SECONDS
