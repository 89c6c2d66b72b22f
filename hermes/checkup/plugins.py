"""Whether the enabled plugins load."""

import asyncio
from collections.abc import AsyncIterator

from hermes.api.loading import add_plugins
from hermes.extensions import Extensions
from profiles.findings import Finding
from profiles.home import Home
from profiles.settings.schema import Settings


async def check_plugins(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    await asyncio.to_thread(add_plugins, extensions := Extensions(), home, settings.extensions)
    for problem in extensions.problems:
        yield Finding("fault", problem)
    if not extensions.problems:
        yield Finding("ok", f"These load: {', '.join(settings.extensions.plugins)}.")
