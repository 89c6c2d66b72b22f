"""The HTTP server. It asks for no password, so it names no person, chat or cause."""

import logging
import math
from collections.abc import Mapping

from aiohttp import web

from gateway import health
from gateway.link import Link
from hermes.monitoring.metrics import Metrics
from profiles.household import Household
from profiles.store.database import StoreError

_NO_DATABASE = "The database cannot be read.\n"

log = logging.getLogger(__name__)


async def keep_serving(household: Household, links: Mapping[str, Link]) -> None:
    """A port that is taken is reported, and does not stop the gateway."""
    settings = household.settings.monitoring
    app = _application(household, links, await household.outlast(Metrics.from_now, household))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.host, settings.port).start()
        log.info("/healthz and /metrics are on %s, port %s.", settings.host, settings.port)
        await household.clock.sleep(math.inf)
    except OSError as error:
        problem = (
            f"/healthz and /metrics cannot be served: {error.strerror}. "
            "Change monitoring.port or monitoring.host."
        )
        log.error("%s", problem)
        await household.alert("monitoring", problem)
    finally:
        await runner.cleanup()


def _application(
    household: Household, links: Mapping[str, Link], metrics: Metrics
) -> web.Application:
    async def answer(request: web.Request) -> web.Response:
        try:
            status = await health.report(household, links)
            if request.path == "/metrics":
                text = await metrics.exposition(status)
                return web.Response(text=text, content_type="text/plain; version=0.0.4")
        except StoreError:
            return web.Response(status=503, text=_NO_DATABASE)
        faults = health.faults(status)
        return web.Response(status=503 if faults else 200, text="\n".join(faults or ["ok"]) + "\n")

    app = web.Application()
    app.add_routes(web.get(path, answer) for path in ("/healthz", "/metrics"))
    return app
