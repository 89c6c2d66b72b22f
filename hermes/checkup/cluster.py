"""Whether Redis answers, and workers take every kind of work."""

from collections.abc import AsyncIterator

from hermes.checkup.store import if_current
from profiles.clock import Clock
from profiles.findings import Finding
from profiles.home import Home
from profiles.settings.schema import Settings


async def check_cluster(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    if not (url := settings.cluster.redis_url):
        return
    from profiles.store.cluster import claims
    from profiles.store.cluster.streams import open_streams

    async with open_streams(url.get_secret_value(), "") as streams:
        await streams.ping()
    yield Finding("ok", "Redis answers.")
    async with if_current(home, settings) as db:
        if db is None:
            return
        report = await claims.report(db, Clock().now())
    if unserved := ", ".join(report["unserved"]):
        yield Finding("fault", f"No worker takes {unserved}. Start one: hermes worker")
    else:
        yield Finding("ok", f"Workers at work: {len(report['workers'])}.")
    if dead := ", ".join(report["dead_letters"]):
        text = f"These keep failing, and are resting: {dead}. Read the workers' logs."
        yield Finding("warning", text)
