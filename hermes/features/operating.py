"""Retention, and /healthz and /metrics if a port is set."""

from gateway.retention import expire_daily
from hermes.core import Core


async def install(core: Core) -> None:
    async def monitor() -> None:
        from hermes.monitoring.server import keep_serving

        await keep_serving(core.household, core.runner.links)

    core.chores.append(lambda: expire_daily(core.household))
    if core.household.settings.monitoring.port:
        core.services.append(monitor)
