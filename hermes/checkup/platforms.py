"""Asking a platform whether it accepts the bot. Each adapter knows what to ask."""

import contextlib
from collections.abc import AsyncIterator

from adapters.base import ChecksItself
from hermes.app import chat_platforms
from profiles.clock import Clock
from profiles.findings import Finding
from profiles.settings.schema import Settings


async def check_platform(settings: Settings, name: str) -> AsyncIterator[Finding]:
    others = {other: type(each)() for other, each in settings.platforms.items() if other != name}
    (platform,) = chat_platforms(settings.model_copy(update=others), Clock())
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(platform.close)
        assert isinstance(platform, ChecksItself)
        try:
            async for finding in platform.check():
                yield finding
        except (LookupError, TypeError, ValueError):
            yield Finding(
                "fault",
                f"The server does not answer as {name.capitalize()} does. "
                f"Check {name.upper()}_BASE_URL, and any proxy.",
            )
