"""The database and the home."""

import asyncio
import sqlite3
import stat
import threading

import pytest

from profiles.base.errors import HermesError
from profiles.home import Home, HomeInUse
from profiles.store.database import StoreError, connect
from profiles.store.schema import connect_postgres, migrate, open_database
from tests.bot import ALICE, database_in, validated


@pytest.mark.sqlite
async def test_it_is_durable(home):
    async with open_database(home) as db, db.transaction() as tx:
        assert await tx.value("PRAGMA journal_mode") == "wal"
        assert await tx.value("PRAGMA synchronous") == 2  # FULL


@pytest.mark.sqlite
async def test_nothing_in_a_used_home_is_open_to_others(home, idle_bot):
    async with database_in(home):  # made by the product, where a bot would be given a copy
        bot = await idle_bot.start()
    await bot.use(ALICE, "write_file", path="a/b.txt", content="x")
    paths = [bot.home.root, *bot.home.root.rglob("*")]
    assert {"gateway.db", "gateway.db-wal", "gateway.sock", "b.txt"} <= {p.name for p in paths}
    loose = [p.name for p in paths if stat.S_IMODE(p.stat().st_mode) & 0o077]
    assert loose == ["config.yaml"]  # the test's own


async def test_parameters_bind_by_number(home, backend):
    async with database_in(home) as db:
        assert await db.value("SELECT $2 || $1 || $2", "a", "b") == "bab"


@pytest.mark.sqlite
async def test_a_newer_schema_is_refused_untouched(home):
    async with open_database(home) as db:
        await db.execute("INSERT INTO migrations VALUES (9999)")
    before = home.database.read_bytes()
    with pytest.raises(HermesError, match=r"schema 9999.*Upgrade"):
        async with open_database(home):
            pass
    assert home.database.read_bytes() == before


async def test_migrations_apply_in_order_and_all_or_nothing(home, tmp_path, backend):
    first, second = tmp_path / "0001_a.sql", tmp_path / "0002_b.sql"
    first.write_text("CREATE TABLE a (x TEXT);\nINSERT INTO a VALUES ('one; two');\n")
    second.write_text("CREATE TABLE b (x TEXT);\nINSERT INTO missing VALUES (1);\n")
    url = validated({}).cluster.database_url
    async with connect_postgres(url) if url else connect(home.database) as db:
        await migrate(db, [first])
        with pytest.raises(StoreError):
            await migrate(db, [second, first])
        second.write_text("CREATE TABLE b AS SELECT x FROM a;\n")
        await migrate(db, [second, first])
        assert [row[0] for row in await db.all("SELECT x FROM b")] == ["one; two"]


@pytest.mark.sqlite
async def test_a_damaged_database_is_an_error_and_is_left_alone(home):
    home.database.write_bytes(junk := b"not a database, but someone's notes\n" * 100)
    with pytest.raises(HermesError, match="backup"):
        async with open_database(home):
            pass
    assert home.database.read_bytes() == junk


async def test_many_writers_on_a_new_home_lose_nothing(home, backend):
    async def write(db, name):
        async with db.transaction() as tx:
            count = await tx.value("SELECT COUNT(*) FROM marks")
            await tx.execute("INSERT INTO marks VALUES ('test', $1, $2)", name, str(count))

    async def open_and_write(name):
        async with database_in(home) as db:
            await asyncio.gather(*(write(db, f"{name}{number}") for number in range(50)))

    await asyncio.gather(*map(open_and_write, "abc"))
    async with database_in(home) as db:
        assert await db.value("SELECT COUNT(DISTINCT value) FROM marks") == 150


async def test_a_failed_or_cancelled_transaction_leaves_nothing(home, backend):
    async def write(db, then):
        async with db.transaction() as tx:
            await tx.execute("INSERT INTO marks VALUES ('test', 'a', 'b')")
            await then(tx)

    async with database_in(home) as db:
        with pytest.raises(sqlite3.IntegrityError):
            await write(db, lambda tx: tx.execute("INSERT INTO marks VALUES ('test', 'a', 'c')"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(write(db, lambda _: asyncio.Event().wait()), 0.05)
        assert await db.value("SELECT COUNT(*) FROM marks") == 0
        await write(db, lambda _: asyncio.sleep(0))
        assert await db.value("SELECT COUNT(*) FROM marks") == 1


def test_one_process_holds_a_home(home):
    with home.lock(), pytest.raises(HomeInUse, match="Stop it first"), home.lock():
        pass
    with home.lock():
        pass


async def test_a_hermes_agent_home_is_never_written_to(tmp_path):
    (tmp_path / "state.db").touch()
    with pytest.raises(HermesError, match="hermes-agent"):
        async with open_database(Home(tmp_path)):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["state.db"]


@pytest.mark.sqlite
async def test_a_long_read_leaves_the_event_loop_free(home):
    count = """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
               SELECT COUNT(*) FROM n"""
    async with open_database(home) as db:
        # With the reader's thread held up, only the event loop itself could end the read.
        release = threading.Event()
        held = asyncio.create_task(db._reader._execute(release.wait))
        long = asyncio.create_task(db.value(count, 1_000_000))
        for _ in range(5):
            await asyncio.sleep(0)
        ended_on_the_loop = long.done()
        release.set()
        await held
        assert (ended_on_the_loop, await long) == (False, 1_000_000)
