"""A real gateway whose clock runs SPEED times as fast, from the moment given as its argument."""

import asyncio
import sys
import time

from adapters.registry import chat_platforms
from hermes.runtime.serve import run_app
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.settings.load import load_settings

SPEED = 60


class FastClock(Clock):
    def __init__(self, start):
        self._start, self._began = start, time.monotonic()

    def now(self):
        return self._start + (time.monotonic() - self._began) * SPEED

    async def wait(self, event, seconds):
        return await super().wait(event, seconds / SPEED)


async def main():
    home, clock = Home.from_environment(), FastClock(float(sys.argv[1]))
    settings = load_settings(home)
    async with run_app(home, settings, clock, chat_platforms(settings, clock)):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
