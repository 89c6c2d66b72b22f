"""/healthz and /metrics. They ask for no password, so they name no person, chat or cause."""

import asyncio
import json
import logging
import math
import resource
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from gateway import health
from gateway.supervisor import PlatformSupervisor
from profiles.context import HomeContext
from profiles.store.database import StoreError

Samples = Mapping[str, float]  # by what follows the metric's name

BUCKETS = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 300, math.inf)
METRICS = {
    "hermes_platform_up": ("gauge", "Whether the platform is connected."),
    "hermes_database_writable": ("gauge", "Whether a trial write has just been committed."),
    "hermes_disk_free_bytes": ("gauge", "Room on the home's disk."),
    "hermes_inbox_messages": ("gauge", "Messages that are unanswered or set aside."),
    "hermes_outbox_messages": ("gauge", "Messages that are undelivered or dead."),
    "hermes_oldest_waiting_seconds": ("gauge", "The age of the oldest message that waits."),
    "hermes_runs_total": ("counter", "Runs that have ended since the start."),
    "hermes_run_seconds": ("histogram", "How long those took."),
    "hermes_model_calls_today": ("gauge", "Calls since midnight, UTC."),
    "hermes_model_tokens_today": ("gauge", "Tokens since midnight, UTC."),
    "hermes_model_cost_today": ("gauge", "Their cost, for the models that have prices."),
    "hermes_workers": ("gauge", "A cluster's live workers."),
    "process_cpu_seconds_total": ("counter", "The gateway's own time on a CPU."),
    "process_resident_memory_bytes": ("gauge", "The gateway's own memory."),
}
_OLDEST = {
    "inbox": "SELECT MIN(received_at) FROM inbox WHERE state = 'open'",
    # What is for the terminal, or for whoever comes to own the bot, waits without a fault.
    "outbox": """SELECT MIN(queued_at) FROM outbox WHERE state IN ('pending', 'sending')
                 AND platform NOT IN ('terminal', 'person')""",
}
_PAGE = 1000
_NO_DATABASE = "The database cannot be read.\n"

log = logging.getLogger(__name__)


def _labels(**labels: str) -> str:
    return "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"


class Metrics:
    def __init__(self, ctx: HomeContext, last_record: int) -> None:
        self._ctx, self._db, self._last_record = ctx, ctx.db, last_record
        self._runs: Counter[str] = Counter()
        self._seconds: dict[str, float] = {}
        self._counting = asyncio.Lock()

    @classmethod
    async def from_now(cls, ctx: HomeContext) -> Self:
        return cls(ctx, await ctx.db.value("SELECT COALESCE(MAX(id), 0) FROM records"))

    async def exposition(self, status: Mapping[str, Any]) -> str:
        """`status` is the gateway's report on its health."""
        await self._count_new_runs()
        found = _of_health(status) | await self._spending() | await self._waits()
        found |= await asyncio.to_thread(_of_machine, self._ctx.home.root)
        found |= {"hermes_runs_total": self._runs, "hermes_run_seconds": self._seconds}
        return "".join(line for name in METRICS for line in _lines(name, found.get(name, {})))

    async def _count_new_runs(self) -> None:
        new = "SELECT id, kind, route, ending, seconds FROM records WHERE id > $1 ORDER BY id"
        async with self._counting:
            while rows := await self._db.all(f"{new} LIMIT $2", self._last_record, _PAGE):
                for row in rows:
                    self._runs[_labels(kind=row[1], route=row[2], ending=row[3])] += 1
                    for name, more in _observation(row["kind"], row["seconds"]):
                        self._seconds[name] = self._seconds.get(name, 0) + more
                self._last_record = rows[-1]["id"]

    async def _spending(self) -> dict[str, Samples]:
        rows = await self._db.all(
            """SELECT kind, SUM(calls), SUM(input_tokens + output_tokens), SUM(cost) FROM usage
               WHERE day = $1 GROUP BY kind""",
            datetime.fromtimestamp(self._ctx.clock.now(), UTC).date().isoformat(),
        )
        return {
            f"hermes_model_{what}_today": {_labels(kind=row[0]): row[column] for row in rows}
            for column, what in enumerate(("calls", "tokens", "cost"), 1)
        }

    async def _waits(self) -> dict[str, Samples]:
        now = self._ctx.clock.now()
        ages = {
            _labels(queue=queue): now - (await self._db.value(oldest) or now)
            for queue, oldest in _OLDEST.items()
        }
        return {"hermes_oldest_waiting_seconds": ages}


def _observation(kind: str, seconds: float) -> Iterator[tuple[str, float]]:
    for bound in BUCKETS:
        written = "+Inf" if bound == math.inf else str(float(bound))
        yield f"_bucket{_labels(kind=kind, le=written)}", seconds <= bound
    yield f"_sum{_labels(kind=kind)}", seconds
    yield f"_count{_labels(kind=kind)}", 1


def _of_health(status: Mapping[str, Any]) -> dict[str, Samples]:
    up = {name: each["state"] == "connected" for name, each in status["platforms"].items()}
    return {
        "hermes_platform_up": {_labels(platform=name): is_up for name, is_up in up.items()},
        "hermes_database_writable": {"": not status["database"]},
        "hermes_inbox_messages": {_labels(state=s): n for s, n in status["inbox"].items()},
        "hermes_outbox_messages": {_labels(state=s): n for s, n in status["outbox"].items()},
        "hermes_workers": {"": len(status["workers"])} if "workers" in status else {},
    }


def _of_machine(home: Path) -> dict[str, Samples]:
    found: dict[str, Samples] = {
        "hermes_disk_free_bytes": {"": shutil.disk_usage(home).free},
        "process_cpu_seconds_total": {"": time.process_time()},
    }
    if (memory := Path("/proc/self/statm")).exists():
        pages = int(memory.read_text().split()[1])
        found["process_resident_memory_bytes"] = {"": pages * resource.getpagesize()}
    return found


def _lines(name: str, samples: Samples) -> Iterator[str]:
    kind, meaning = METRICS[name]
    yield f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"
    for rest, value in samples.items():
        yield f"{name}{rest} {value:.15g}\n"


async def keep_serving(ctx: HomeContext, supervisors: Mapping[str, PlatformSupervisor]) -> None:
    """A port that is taken is reported, and does not stop the gateway."""
    settings = ctx.settings.monitoring
    app = _application(ctx, supervisors, await ctx.retry_on_store_error(Metrics.from_now, ctx))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.host, settings.port).start()
        log.info("/healthz and /metrics are on %s, port %s.", settings.host, settings.port)
        await ctx.clock.sleep(math.inf)
    except OSError as error:
        problem = (
            f"/healthz and /metrics cannot be served: {error.strerror}. "
            "Change monitoring.port or monitoring.host."
        )
        log.error("%s", problem)
        await ctx.alert("monitoring", problem)
    finally:
        await runner.cleanup()


def _application(
    ctx: HomeContext, supervisors: Mapping[str, PlatformSupervisor], metrics: Metrics
) -> web.Application:
    async def answer(request: web.Request) -> web.Response:
        try:
            status = await health.report(ctx, supervisors)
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
