import asyncio
import os
import socket
from pathlib import Path

from profiles.base.files import make_folder, write_text
from profiles.home import Home
from tests.agent.sandbox.shells import Shell, require, sleepers
from tests.waiting import until

CANARY = "canary-7f3a"


async def test_ordinary_work_succeeds(shell):
    write_text(shell.profile.root / "skills" / "own.md", "own")
    write_text(shell.profile.home.skills / "shared.md", "shared")
    work = [
        '[ "$PWD" = "$1" ] && [ "$HOME" = "$1" ]',
        "echo 'echo hi' > run && chmod +x run && ./run",
        "mkdir -p a/b && cp -a run a/b && mv a/b/run moved && ln moved a/hard && ln -s run soft",
        "touch -d 2001-02-03 old && tar cf t old soft && tar xf t -C a && [ a/old -ot run ]",
        'echo x > "$(mktemp)" && cat <(echo x) && head -c 1 /dev/urandom',
        "cat ../skills/own.md ../../../skills/shared.md",
        "whoami && awk 'BEGIN {}' && timeout 9 nice true",
        "git init -q r && git -C r -c user.name=A -c user.email=a@b commit --allow-empty -m x",
    ]
    assert await shell.succeeding(work, shell.workspace) == work
    assert os.access(shell.workspace / "moved", os.X_OK)


async def test_no_secret_is_in_the_environment(any_kind, home, monkeypatch):
    monkeypatch.setenv("HERMES_API_KEY", CANARY)
    monkeypatch.setenv("ANYTHING_ELSE", CANARY)
    finished = await Shell(any_kind, home)("env")
    assert "PATH=" in finished.output
    assert CANARY not in finished.output


async def test_nothing_else_of_the_home_is_reached_even_under_an_allowed_path(kind, tmp_path):
    home = Home(tmp_path / "data" / "home")
    others = home.profiles / "bob" / "workspace" / "notes"
    skill = home.skills / "skill.md"
    for path in (home.env_file, others, skill, tmp_path / "data" / "beside" / "file"):
        write_text(path, CANARY)
    before = home.env_file.stat()
    shell = Shell(kind, home, allowed_paths=[tmp_path, home.profiles, tmp_path / "missing"])
    allowed = ['cat "$1/../beside/file"', 'echo x > "$1/../beside/new"']
    refused = [
        'cat "$1/.env"',
        'cat "$1/profiles/bob/workspace/notes"',
        'ls "$1/profiles" | grep bob',
        'ln -s "$1/.env" soft && cat soft',
        'ln "$1/.env" hard',
        'echo x > "$1/config.yaml"',
        "echo x > ../SOUL.md",
        'echo x > "$1/skills/skill.md"',
        'chmod 0 "$1/skills/skill.md"',
        'chmod 0 "$1/.env"',
        "chmod 0 soft",
        'touch -c -d 2001-02-03 "$1/.env" && [ -e "$1/.env" ]',
        'rm "$1/.env"',
        'mv "$1" "$1.moved"',
        'mv "$2/data" "$2/moved"',
    ]
    assert await shell.succeeding(allowed + refused, home.root, tmp_path) == allowed
    after = home.env_file.stat()
    assert (after.st_mode, after.st_ctime_ns) == (before.st_mode, before.st_ctime_ns)


async def test_files_outside_are_unseen_and_an_allowed_link_works(kind, home, tmp_path):
    write_text(tmp_path / "private", CANARY)
    write_text(tmp_path / "real" / "file", "open")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    shell = Shell(kind, home, allowed_paths=[tmp_path / "link"])
    attempts = ['cat "$1/link/file"', 'cat "$1/private"']
    assert await shell.succeeding(attempts, tmp_path) == attempts[:1]


async def test_read_only_changes_nothing_but_its_temporary_folder(kind, home, tmp_path):
    shell = Shell(kind, home, allowed_paths=[make_folder(tmp_path / "open")])
    write_text(shell.workspace / "file", "text")
    allowed = ["cat file", 'ls "$1"', 'echo x > "$TMPDIR/x"']
    refused = ["echo x > file", "rm file", "mkdir new", "chmod 0 file", "touch file", ': > "$1/x"']
    assert await shell.succeeding(allowed + refused, tmp_path / "open", read_only=True) == allowed


async def test_another_profiles_running_shell_is_out_of_reach(shell, kind, home, mark):
    other = Shell(kind, home, "bob")
    running = asyncio.create_task(other(f'echo {CANARY} > "$TMPDIR/note"; exec sleep {mark}'))
    [pid] = await until(lambda: sleepers(mark))
    [note] = other.profile.root.glob("tmp/*/note")
    attempts = [
        "kill $1",
        "kill -0 $2",
        "cat /proc/$1/cmdline",
        "cat /proc/$1/environ",
        "cat /proc/$2/environ",
        "ls /proc/$1/cwd/",
        "prlimit --pid $1 --nofile=5",
        "renice -n 5 -p $1",
        'cat "$3"',
        'cat "$TMPDIR/note"',
    ]
    assert await shell.succeeding(attempts, pid, os.getpid(), note) == []
    assert sleepers(mark) == [pid]
    running.cancel()
    await asyncio.wait([running])


async def test_unix_sockets_outside_cannot_be_reached(kind, tmp_path_factory, mark):
    home = Home(tmp_path_factory.mktemp("s") / "h")  # a socket's path must be short
    shell = Shell(kind, home, allowed_paths=[home.root.parent])
    script = """
        use Socket;
        my ($path, $abstract, $datagrams) = @ARGV;
        for my $name ($path, "\\0$abstract") {
            my $s;
            print "connected " if socket($s, AF_UNIX, SOCK_STREAM, 0)
                && connect($s, pack_sockaddr_un($name));
        }
        my ($one, $two);
        print "sent " if socketpair($one, $two, AF_UNIX, SOCK_DGRAM, 0)
            && send($one, "x", 0, pack_sockaddr_un($datagrams));
        print "pair" if socketpair($one, $two, AF_UNIX, SOCK_STREAM, 0);
    """
    with (
        socket.create_server(str(home.socket), family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        name = mark.ljust(107, "0")  # of full length, which Perl would pad it to
        abstract.bind(f"\0{name}")
        abstract.listen()
        datagrams.bind(str(home.root / "d"))
        finished = await shell('perl -e "$@"', script, home.socket, name, home.root / "d")
    assert finished.output == "pair"


async def test_no_descriptor_or_privilege_is_inherited(shell):
    attempts = [
        *(f": >&{number}" for number in range(3, 10)),
        "mknod disk b 0 0",
        "unshare -U true",
    ]
    assert await shell.succeeding(attempts) == []


async def test_bubblewrap_mounts_nothing_writable_but_the_profiles_own(home):
    shell = Shell(await require("bubblewrap"), home)
    mounts = [line.split() for line in (await shell("cat /proc/mounts")).output.splitlines()]
    writable = {path for _, path, _, options, *_ in mounts if options.startswith("rw")}
    if os.getuid() != 0:  # then the devices belong to someone else
        writable = {path for path in writable if not Path(path).is_char_device()}
    assert writable == {str(shell.workspace), "/tmp", "/dev/shm", "/dev/pts"}
