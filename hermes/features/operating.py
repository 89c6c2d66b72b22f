"""Retention, the watch on the disk, and /healthz and /metrics if a port is set."""

from gateway.disk_monitor import watch_disk
from gateway.retention import expire_daily
from hermes.runtime.app import App


async def install(app: App) -> None:
    async def monitor() -> None:
        from hermes.ops.metrics import keep_serving

        await keep_serving(app.ctx, app.runner.supervisors)

    app.chores.append(lambda: expire_daily(app.ctx))
    app.chores.append(lambda: watch_disk(app.ctx))
    if app.ctx.settings.monitoring.port:
        app.services.append(monitor)
