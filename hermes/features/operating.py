"""Retention, the watch on the disk, and /healthz and /metrics if a port is set."""

from gateway.disk_monitor import watch_disk
from gateway.retention import expire_daily
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    async def monitor() -> None:
        from hermes.ops.metrics import keep_serving

        await keep_serving(core.household, core.runner.links)

    core.chores.append(lambda: expire_daily(core.household))
    core.chores.append(lambda: watch_disk(core.household))
    if core.household.settings.monitoring.port:
        core.services.append(monitor)
