"""A budget of logins that outlives the process. Discord resets a token at 1,000 in a day."""

from adapters.base import Degraded, Host
from profiles.clock import Clock

BURST = 20
SECONDS_EACH = 120  # so at most 740 a day
MARK = "logins"


class LoginBudget:
    """A token bucket, stored as the time at which it is full again."""

    def __init__(self, host: Host, clock: Clock) -> None:
        self._host = host
        self._clock = clock

    async def check(self) -> None:
        if await self._debt() > (BURST - 1) * SECONDS_EACH:
            raise Degraded(
                "The bot has logged in to Discord too often, and waits up to "
                f"{SECONDS_EACH} s between logins to protect its token. "
                "Look in the log for what keeps restarting it."
            )

    async def spend(self) -> None:
        full_at = await self._debt() + self._clock.now() + SECONDS_EACH
        await self._host.receive([], {MARK: str(int(full_at))})

    async def _debt(self) -> float:
        debt = int((await self._host.marks()).get(MARK, 0)) - self._clock.now()
        clock_was_set_back = debt > (BURST + 1) * SECONDS_EACH
        return 0 if clock_was_set_back else max(debt, 0)
