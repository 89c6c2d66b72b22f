"""What the running gateway says of itself."""

from collections.abc import AsyncIterator

from agent.safety.egress import Egress
from agent.safety.sandbox import Sandbox
from hermes.checkup.machine import check_sandbox
from profiles import wire
from profiles.clock import Clock
from profiles.findings import Finding
from profiles.home import Home
from profiles.settings.schema import Settings


async def check_gateway(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    try:
        links = (await wire.ask(home, "status"))["platforms"]
    except wire.NotRunning as error:
        yield Finding("warning" if settings.platforms_on else "ok", str(error))
        return
    yield Finding("ok", "It is running.")
    for name in settings.platforms_on:
        match links.get(name):
            case None:
                yield Finding("warning", f"It was started without {name}. Restart it.")
            case {"state": "connected"}:
                yield Finding("ok", f"{name} is connected.")
            case {"state": "connecting"}:
                yield Finding("warning", f"{name} is still connecting. Look again in a minute.")
            case link:
                yield Finding("fault", f"{name} is {link['state']}. {link['problem']}")


async def check_its_sandbox(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    """As the gateway finds it, within its unit or container; with none running, as this does."""
    try:
        answer = await wire.ask(home, "sandbox")
    except wire.NotRunning:
        sandbox = Sandbox(settings.sandbox, Egress(settings.boundaries), Clock())
        async for finding in check_sandbox(sandbox, settings):
            yield finding
    else:
        for fields in answer["findings"]:
            yield Finding(**fields)
