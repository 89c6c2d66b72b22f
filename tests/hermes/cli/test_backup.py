"""`hermes backup` and `hermes restore`."""

import asyncio
import io
import os
import sqlite3
import stat
import tarfile
from contextlib import closing

import pytest

from hermes.ops.backup import pack
from hermes.ops.backup.manifest import MANIFEST
from profiles.home import Home
from tests.bot import ALICE, BOB, database_in
from tests.commands import HERMES, hermes
from tests.gateway.contract import prompt
from tests.waiting import until

pytestmark = pytest.mark.sqlite


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "saved.tar.gz"


@pytest.fixture
async def used(home):
    async with database_in(home):
        (workspace := home.profiles / "default/workspace").mkdir(parents=True)
    return workspace


async def succeeds(*words):
    ran = await hermes(*words)
    assert ran.code == 0, ran.err
    return ran


async def restored(saved, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(root := saved.with_name("new")))
    await succeeds("restore", saved)
    return Home(root)


async def test_a_home_goes_on_from_a_backup_made_while_it_ran(
    backend, bot, model, saved, monkeypatch, request
):
    await bot.use(ALICE, "write_file", path="note.txt", content="kept")
    await bot.ask(ALICE, "My parrot is called Zanzibar")
    await bot.ask(BOB, "/help")
    await bot.db.execute("DELETE FROM inbox WHERE id = 3")
    await succeeds("backup", saved)
    await bot.ask(ALICE, "after the backup")
    await bot.stop()

    if backend == "postgres":
        monkeypatch.setenv("HERMES_DATABASE_URL", request.getfixturevalue("postgres").new_schema())
    output = (await succeeds("restore", saved, "--replace")).out
    assert ("hermes db move" in output) == (backend == "postgres")
    if backend == "postgres":
        await succeeds("db", "move")
    await bot.start()
    assert "kept" in await bot.use(ALICE, "read_file", path="note.txt")
    assert "Zanzibar" in prompt(model.requests[-1])
    assert "after the backup" not in prompt(model.requests[-1])
    assert not await bot.db.one("SELECT 1 FROM inbox WHERE id = 3")
    assert "Zanzibar" in await bot.ask(ALICE, "/search parrot")


async def test_rows_that_are_committed_together_are_saved_together(backend, bot, saved):
    async def write():
        for number in range(10**9):
            async with bot.db.transaction() as tx:
                await tx.execute("INSERT INTO marks VALUES ('test', $1, '')", str(number))
                await tx.execute("INSERT INTO leases VALUES ($1, '', 0, 0, FALSE)", str(number))

    writing = asyncio.create_task(write())
    await until(lambda: bot.db.value("SELECT COUNT(*) FROM leases"))
    await succeeds("backup", saved)
    writing.cancel()
    with tarfile.open(saved) as archive:
        (copy := saved.with_name("copy.db")).write_bytes(archive.extractfile("gateway.db").read())
    with closing(sqlite3.connect(copy)) as db:
        (marks,) = db.execute("SELECT COUNT(*) FROM marks WHERE platform = 'test'").fetchone()
        assert db.execute("SELECT COUNT(*) FROM leases").fetchone() == (marks,) != (0,)


async def test_files_come_back_private_and_no_link_is_followed(
    home, used, saved, tmp_path, monkeypatch
):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("canary")
    (used / "file link").symlink_to(outside / "secret")
    (used / "folder link").symlink_to(outside)
    (used / "empty").mkdir()
    (used / os.fsdecode(b"caf\xe9")).write_text("latin")
    (used / "run.sh").write_text("true")
    (used / "run.sh").chmod(0o777)
    os.mkfifo(used / "pipe")
    (used / ("d/" * 120)).mkdir(parents=True)
    (dotfile := tmp_path / "soul").write_text("the operator's")
    (home.root / "SOUL.md").symlink_to(dotfile)

    assert "nested too deeply" in (await succeeds("backup", saved)).err
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    with tarfile.open(saved) as archive:
        assert all(b"canary" not in archive.extractfile(m).read() for m in archive if m.isreg())
    new = await restored(saved, monkeypatch)
    workspace = new.root / used.relative_to(home.root)
    assert {p.name for p in workspace.iterdir()} == {p.name for p in used.iterdir()} - {"pipe"}
    assert (workspace / "folder link").readlink() == outside
    assert (new.root / "SOUL.md").read_text() == "the operator's"
    assert stat.S_IMODE((workspace / "run.sh").stat().st_mode) == 0o700
    assert not [p for p in new.root.rglob("*") if not p.is_symlink() and p.stat().st_mode & 0o77]


async def test_hard_links_and_holes_take_no_more_room_than_before(used, saved, monkeypatch):
    def room(folder):
        return sum({p.stat().st_ino: p.stat().st_blocks for p in folder.iterdir()}.values())

    (used / "data").write_bytes(data := bytes(range(256)) * 4096)
    for number in range(10):
        (used / f"link{number}").hardlink_to(used / "data")
    with (used / (sparse := "é" * 100)).open("wb") as file:
        for offset in (5, 2**30):
            file.seek(offset)
            file.write(data)
        file.truncate(2**36)
    (used / "z").touch()
    os.truncate(used / "z", 2**20)
    await succeeds("backup", saved)
    new = (await restored(saved, monkeypatch)).profiles / "default/workspace"
    assert room(new) <= room(used) * 1.1
    assert (new / "link9").read_bytes() == data and (new / "z").read_bytes() == bytes(2**20)
    with (new / sparse).open("rb") as file:
        assert file.read(len(data) + 6) == bytes(5) + data + bytes(1)
        file.seek(2**30)
        assert file.read(len(data)) == data and file.seek(0, os.SEEK_END) == 2**36


async def test_a_file_that_shrinks_meanwhile_spoils_no_other(used, saved, monkeypatch):
    (used / "a").write_text("x" * 100_000)
    (used / "b").write_text("whole")
    addfile = tarfile.TarFile.addfile

    def shrinking(archive, entry, content=None):
        if entry.name.endswith("/a"):
            (used / "a").write_text("")
        addfile(archive, entry, content)

    monkeypatch.setattr(pack.tarfile.TarFile, "addfile", shrinking)
    assert "changed while it was read" in (await succeeds("backup", saved)).err
    new = await restored(saved, monkeypatch)
    assert (new.profiles / "default/workspace/b").read_text() == "whole"


async def test_a_restore_destroys_nothing(idle_bot, home, used, saved):
    await succeeds("backup", saved)
    (used / "later").write_text("precious")
    await idle_bot.start()
    assert "Stop it first" in (await hermes("restore", saved, "--replace")).err
    assert "is intact" in (await succeeds("restore", saved, "--dry-run")).out
    await idle_bot.stop()
    assert "--replace" in (await hermes("restore", saved)).err
    assert (used / "later").exists()
    await succeeds("restore", saved, "--replace")
    assert not (used / "later").exists()
    (aside,) = home.root.glob("before-restore-*")
    assert (aside / "profiles/default/workspace/later").read_text() == "precious"
    assert (aside / "gateway.db").exists()


def forged(*entries):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, kind, content in [(MANIFEST, "0", '{"format": 1, "made_at": 1}'), *entries]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.size = (
                kind.encode(),
                content,
                len(content) * (kind == "0"),
            )
            archive.addfile(entry, io.BytesIO(content.encode()))
    return out.getvalue()


async def test_a_bad_backup_changes_nothing(home, used, saved, tmp_path):
    await succeeds("backup", saved)
    good, before = saved.read_bytes(), set(tmp_path.rglob("*"))
    for content in (
        *(b"", b"text", good[:-4], good[:-6] + bytes([good[-6] ^ 1]) + good[-5:], forged()),
        forged(("gateway.db", "0", "not a database" * 100)),
        forged(("../../escaped", "0", "x")),
        forged((str(tmp_path / "escaped"), "0", "x")),
        forged(("a", "5", ""), ("a/link", "2", str(tmp_path)), ("a/link/escaped", "0", "x")),
        forged(("hard", "1", str(saved))),
        forged(("a", "5", ""), ("a/link", "2", str(saved)), ("a/hard", "1", "a/link")),
    ):
        saved.write_bytes(content)
        ran = await hermes("restore", saved, "--replace")
        assert ran.code == 1 and "Nothing was changed" in ran.err, ran
        assert set(tmp_path.rglob("*")) - {home.lock_file} == before


async def test_places_that_a_backup_cannot_go(home, saved):
    assert "never been used" in (await hermes("backup", saved)).err
    assert "inside the home" in (await hermes("backup", home.root)).err
    assert "No such file" in (await hermes("backup", saved / "below")).err
    saved.write_text("older")
    assert "exists" in (await hermes("backup", saved)).err


async def test_a_folder_that_is_not_there_yet_is_made(used, tmp_path):
    await succeeds("backup", f"{tmp_path}/backups/")
    assert len(list(tmp_path.glob("backups/hermes-*.tar.gz"))) == 1
    assert stat.S_IMODE((tmp_path / "backups").stat().st_mode) == 0o700


async def test_a_backup_through_a_pipe(used, tmp_path):
    (used / "note").write_text("piped")
    line = 'set -o pipefail; "$0" backup - | HERMES_HOME="$1" "$0" restore -'
    process = await asyncio.create_subprocess_exec("bash", "-c", line, HERMES, tmp_path / "new")
    assert await process.wait() == 0
    assert (tmp_path / "new/profiles/default/workspace/note").read_text() == "piped"


@pytest.mark.parametrize("command", [("backup",), ("profile", "export", "default")])
async def test_what_is_said_to_be_saved_outlasts_a_power_cut(used, saved, monkeypatch, command):
    synced, fsync = [], os.fsync

    def noting(descriptor):
        synced.append((os.fstat(descriptor).st_ino, saved.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    await succeeds(*command, saved)
    assert synced == [(saved.stat().st_ino, False), (saved.parent.stat().st_ino, True)]
