"""How the gateway is doing, for /status and `hermes gateway status`."""

from collections.abc import Mapping
from typing import Any

from gateway import inbox, ledger
from gateway.link import Link
from profiles.household import Household


async def report(household: Household, links: Mapping[str, Link]) -> dict[str, Any]:
    now = household.clock.now()
    platforms = {
        name: {
            "state": link.health.value,
            "problem": link.problem,
            "silent_seconds": None if link.alive_at is None else round(now - link.alive_at),
        }
        for name, link in links.items()
        if name in household.settings.platforms
    }
    status = {
        "platforms": platforms,
        "inbox": await inbox.backlog(household.db),
        "outbox": await ledger.backlog(household.db),
    }
    if household.settings.cluster.redis_url:
        from profiles.store.cluster import claims

        status |= await claims.report(household.db, now)
    return status


def describe(status: Mapping[str, Any]) -> str:
    lines = []
    for name, each in status["platforms"].items():
        silent = each["silent_seconds"]
        heard = "" if silent is None else f", last heard {silent} s ago"
        lines.append(f"{name}: {each['state']}{heard}. {each['problem']}".strip())
    for queue in ("inbox", "outbox"):
        counts = ", ".join(f"{count} {state}" for state, count in status[queue].items())
        lines.append(f"{queue}: {counts}")
    for worker in status.get("workers", ()):
        lines.append(f"{worker['name']}: {worker['running']} running; {' '.join(worker['lanes'])}")
    lines += [f"no worker takes {lane}" for lane in status.get("unserved", ())]
    lines += [f"dead letter: {work}" for work in status.get("dead_letters", ())]
    return "\n".join(lines)
