"""The database on PostgreSQL, with signals that reach every process.

One advisory lock makes transactions serial, as SQLite's are, and all the code relies on that.
"""

import asyncio
import contextlib
import json
import uuid
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from profiles.base.clock import Clock
from profiles.store.database import Database, Row, Statement, StoreError, Transaction
from profiles.store.leases import Lease
from profiles.store.postgres_connection import PostgresConnection
from profiles.store.retry import StoreRetry

PING_SECONDS = 10
SIGNALS = "signals"
PIECE_BYTES = 7900  # a notification holds less than 8,000 bytes

# Signals are numbered and kept, so that a process which was cut off gets those it has missed, and
# no others: to a turn, a signal can mean "stop".
_SIGNAL = """
    INSERT INTO signals (topic) SELECT unnest($1::text[])
    ON CONFLICT (topic) DO UPDATE SET number = excluded.number, at = excluded.at
    RETURNING pg_notify($2, number || ' ' || $3 || ' ' || topic)"""


async def expire_signals(tx: Transaction) -> None:
    await tx.execute("DELETE FROM signals WHERE at < now() - interval '1 day'")


class Postgres(Database):
    """The database on a PostgreSQL server, with connections to read, to write and to listen."""

    def __init__(
        self,
        reader: PostgresConnection,
        writer: PostgresConnection,
        listener: PostgresConnection,
        schema: str,
    ) -> None:
        super().__init__(reader.run, "postgres")
        self._writer, self._listener = writer, listener
        # Locks and channels belong to the whole database, and a home to one schema of it.
        self._key = zlib.crc32(f"hermes-gateway {schema}".encode())
        self._begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({self._key})"
        )
        self._receivers: dict[str, Callable[[str], None]] = {
            self._channel(SIGNALS): self._signalled
        }
        self._latest_signal: int | None = None
        self._catching_up = True
        self._name = uuid.uuid4().hex

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        tx, signalled = Transaction(self._write, self.dialect, self._begin), set[str]()
        async with self._writing:
            try:
                yield tx
                if signalled := tx.topics:
                    await tx.execute(_SIGNAL, list(signalled), self._channel(SIGNALS), self._name)
                await tx.all("COMMIT")
            except BaseException:
                with contextlib.suppress(StoreError):  # a lost connection has rolled back
                    await self._write([("ROLLBACK", ())])
                raise
            finally:
                for topic in signalled:  # a COMMIT that was cut off may have gone through
                    self.signals.send(topic)

    async def execute(self, statement: str, *values: object) -> list[Row]:
        async with self.transaction() as tx:
            return await tx.all(statement, *values)

    async def execute_promptly(self, statement: str, *values: object) -> list[Row]:
        return await self._listener.run([(statement, values)])

    def fence(self, lease: Lease) -> None:
        """From now on, a transaction fails at its start unless the lease is still this one."""
        self._begin += f"; SELECT require_lease('{lease.token}')"

    async def notify(self, channel: str, text: str) -> None:
        """Pass the text to whoever is subscribed to the channel just now."""
        whole = json.dumps(text)
        pieces = [
            f"{at} {len(whole)} {whole[at : at + PIECE_BYTES]}"
            for at in range(0, len(whole), PIECE_BYTES)
        ]
        await self.all("SELECT pg_notify($1, unnest($2::text[]))", self._channel(channel), pieces)

    @contextlib.asynccontextmanager
    async def subscribed(self, channel: str, receive: Callable[[str], None]) -> AsyncIterator[None]:
        whole = ""

        def join(text: str) -> None:
            nonlocal whole
            at, length, piece = text.split(" ", 2)  # one statement's pieces arrive together
            if len(whole := whole[: int(at)] + piece) == int(length):
                receive(json.loads(whole))

        self._receivers[channel := self._channel(channel)] = join
        try:
            with contextlib.suppress(StoreError):  # then it is done when the server is back
                await self._listener.subscribe(channel, self._notified)
            yield
        finally:
            del self._receivers[channel]

    async def keep_listening(self) -> None:
        lost, retry = self._listener.lost, StoreRetry(Clock())
        while True:
            if await Clock().wait(lost, PING_SECONDS):
                await retry.retry_on_store_error(self.listen)
                continue
            try:
                await self._listener.run([("SELECT 1", ())], may_connect=False)
            except StoreError:
                lost.set()

    async def listen(self) -> None:
        """Listen, and pass on the signals that came while nobody did."""
        self._listener.lost.clear()
        self._catching_up = True
        for channel in list(self._receivers):
            await self._listener.subscribe(channel, self._notified)
        if await self.value("SELECT to_regclass('signals') IS NULL"):
            self._latest_signal = 0
        elif self._latest_signal is None:
            self._latest_signal = await self.value("SELECT COALESCE(MAX(number), 0) FROM signals")
        else:
            missed = "SELECT number, topic FROM signals WHERE number > $1 ORDER BY number"
            for row in await self.all(missed, self._latest_signal):
                self._latest_signal = row["number"]
                self.signals.send(row["topic"])
        self._catching_up = False

    def _notified(self, _connection: Any, _process: int, channel: str, text: object) -> None:
        if receive := self._receivers.get(channel):
            receive(str(text))

    def _signalled(self, text: str) -> None:
        number, sender, topic = text.split(" ", 2)
        if not self._catching_up:
            self._latest_signal = int(number)
        if sender != self._name:
            self.signals.send(topic)

    def _channel(self, name: str) -> str:
        return f"hermes_{self._key}_{name}"

    async def _write(self, statements: Sequence[Statement]) -> list[Row]:
        return await self._writer.run(statements, may_connect=statements[0][0].startswith("BEGIN"))


def as_postgres(db: Database) -> Postgres:
    assert isinstance(db, Postgres)  # the settings allow no workers without it
    return db


@contextlib.asynccontextmanager
async def connect(url: str) -> AsyncIterator[Postgres]:
    async with contextlib.AsyncExitStack() as stack:
        reader, writer, listener = connections = [PostgresConnection(url) for _ in range(3)]
        for connection in connections:
            stack.push_async_callback(connection.close)
        (about,) = await reader.run([("SELECT current_schema(), getdatabaseencoding()", ())])
        if about[0] is None or about[1] != "UTF8":
            raise StoreError(
                "HERMES_DATABASE_URL must name a database in UTF8, with a schema that its user "
                "may use. Make one: createdb --encoding UTF8 --template template0 --owner USER NAME"
            )
        db = Postgres(reader, writer, listener, about[0])
        await db.listen()
        # Not a task group: whoever opens the database need not be the task that closes it.
        listening = asyncio.create_task(db.keep_listening())
        try:
            yield db
        finally:
            listening.cancel()
            await asyncio.wait([listening])
