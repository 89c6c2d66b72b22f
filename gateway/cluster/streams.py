"""Redis Streams, which offer each piece of work to one free worker. They hold only ids."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from redis import RedisError, ResponseError
from redis.asyncio import Redis

from profiles.base.errors import HermesError
from profiles.store.database import StoreError

GROUP = "workers"
CONSUMER = "worker"  # one name for all, since the database says who has what
DEAD = "dead"
MAX_DEAD = 1000
BLOCK_SECONDS = 3
SOCKET_SECONDS = 10

# Beside each stream is the set of the ids in it, so that offering one again adds nothing.
_OFFER = """
    for _, id in ipairs(ARGV) do
        if redis.call('SADD', KEYS[2], id) == 1 then redis.call('XADD', KEYS[1], '*', 'id', id) end
    end"""


class Streams:
    """One home's streams in Redis."""

    def __init__(self, redis: Redis, home: str) -> None:
        self._redis: Any = redis
        self._prefix = f"hermes:{home}:"

    async def offer(self, stream: str, ids: Sequence[str]) -> None:
        with _calling_redis():
            await self._redis.eval(_OFFER, 2, *self._keys(stream), *ids)

    async def take(self, stream: str, count: int) -> list[str]:
        """Wait a while for ids. Those that the caller then fails to claim are offered again."""
        key, members = self._keys(stream)
        with _calling_redis():
            try:
                found = await self._redis.xreadgroup(
                    GROUP, CONSUMER, {key: ">"}, count=count, block=BLOCK_SECONDS * 1000
                )
            except ResponseError as error:
                if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                    raise
                await self._make_group(key)
                return []
            if not found:
                return []
            entries = {entry: fields["id"] for entry, fields in found[0][1]}
            removal = self._redis.pipeline().xack(key, GROUP, *entries).xdel(key, *entries)
            await removal.srem(members, *entries.values()).execute()
        return list(entries.values())

    async def repair(self, stream: str, stale_seconds: float) -> None:
        """Empty a stream whose reader died in mid-read, or of which Redis has lost a part."""
        key, members = self._keys(stream)
        with _calling_redis():
            await self._make_group(key)
            pipeline = self._redis.pipeline().xlen(key).scard(members)
            pipeline.xpending_range(key, GROUP, "-", "+", 1, idle=round(stale_seconds * 1000))
            length, known, stale = await pipeline.execute()
            if stale or length != known:
                await self._redis.delete(key, members)

    async def dead_letter(self, work: str) -> None:
        with _calling_redis():
            await self._redis.xadd(self._prefix + DEAD, {"id": work}, maxlen=MAX_DEAD)

    async def ping(self) -> None:
        with _calling_redis():
            await self._redis.ping()

    async def _make_group(self, key: str) -> None:
        try:
            await self._redis.xgroup_create(key, GROUP, id="0", mkstream=True)
        except ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise

    def _keys(self, stream: str) -> tuple[str, str]:
        return f"{self._prefix}stream:{stream}", f"{self._prefix}offered:{stream}"


@contextlib.asynccontextmanager
async def open_streams(url: str, home: str) -> AsyncIterator[Streams]:
    """The client connects when it is used, and again after an outage. `home` keeps homes apart."""
    try:
        redis = Redis.from_url(url, decode_responses=True, socket_timeout=SOCKET_SECONDS)
    except ValueError:  # its text may quote the password
        raise HermesError(
            "HERMES_REDIS_URL is malformed. Write redis://:PASSWORD@HOST:PORT, "
            "with any punctuation in the password percent-encoded."
        ) from None
    try:
        yield Streams(redis, home)
    finally:
        await redis.aclose()


@contextlib.contextmanager
def _calling_redis() -> Iterator[None]:
    cancellations = _cancellations()
    try:
        yield
    except (RedisError, OSError) as error:
        raise StoreError(
            f"Redis failed: {str(error).rstrip('.')}. Check the server and HERMES_REDIS_URL. "
            "Work waits in the database meanwhile."
        ) from error
    finally:
        # The client writes under Python 3.11's `wait_for`, which can swallow a cancellation.
        if _cancellations() > cancellations:
            raise asyncio.CancelledError


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0
