"""The launcher's entry point. Its input is a socket to the gateway; its output is the command's."""

# ruff: noqa: PTH102, PTH106
import contextlib
import os
import select
import signal
import sys
import time

from .caps import FILLING_THE_DISK, Caps
from .priority import LAUNCHER_NICENESS, Priority, lower
from .shell import CANNOT_START, Shell
from .spec import LaunchSpec
from .tree import ProcessTree

_GATEWAY = 0
_KILLED = 128 + signal.SIGKILL
_SAMPLE_SECONDS = 0.1


def main() -> None:
    try:
        spec = LaunchSpec.receive()
    except EOFError:  # cancelled before it began
        os._exit(_KILLED)
    os.set_inheritable(spec.report, False)
    if spec.low_priority:
        lower(os.getpid(), LAUNCHER_NICENESS)
    try:
        os.mkdir(spec.scratch, 0o700)
        code = _run(spec)
    except ConnectionError:  # cancelled while it was being set up
        code = _KILLED
    except OSError as error:
        _print(f"Cannot start the shell: {error.strerror}.")
        code = CANNOT_START
    finally:
        _remove(spec.scratch)
    os._exit(code)


def _run(spec: LaunchSpec) -> int:
    signals, tree, shell = signal_pipe(), ProcessTree(), _shell_for(spec)
    caps = None if spec.kind == "none" else Caps(spec)
    if caps:
        shell.limits = caps.limits()
        if caps.full:
            _print(
                f"[The workspace is over {spec.max_disk >> 20} MB (sandbox.max_workspace_mb), or "
                "has a folder that cannot be read. Nothing can be written until that is put right.]"
            )
        elif not caps.disk.max_file:
            _print("[The disk is nearly full. Files can be deleted, but nothing can be written.]")
    try:
        shell.start()
        code, reason = _watch(shell, tree, caps, signals)
    finally:
        if shell.pid:
            tree.kill(shell.pid)
    if caps:
        if caps.filled_the_disk():
            code, reason = _KILLED, FILLING_THE_DISK
        os.write(spec.report, b"%d %d" % (caps.disk.growth, caps.disk.reached))
    if reason:
        _print(f"\n[Stopped, because {reason}.]")
    return code


def _watch(shell: Shell, tree: ProcessTree, caps: Caps | None, signals: int) -> tuple[int, str]:
    """The exit code, and the cap that the command has to be stopped for, if any."""
    next_sample, priority = time.monotonic() + _SAMPLE_SECONDS, Priority(shell.spec)
    while (code := tree.exit_code(shell.pid)) is None:
        pause = max(0, next_sample - time.monotonic()) if caps else None
        ready, _, _ = select.select([_GATEWAY, signals, *shell.requests], [], [], pause)
        if _GATEWAY in ready or (signals in ready and signal.SIGTERM in os.read(signals, 4096)):
            return _KILLED, ""
        if any(descriptor in ready for descriptor in shell.requests):
            shell.answer()
        if caps and time.monotonic() >= next_sample:
            if reason := caps.exceeded(processes := tree.processes()):
                return _KILLED, reason
            priority.adjust(shell.pid, processes)
            next_sample = time.monotonic() + _SAMPLE_SECONDS
    return code, ""


def _shell_for(spec: LaunchSpec) -> Shell:
    if spec.kind == "bubblewrap":
        from .bubblewrap import BubblewrapShell

        return BubblewrapShell(spec)
    if spec.kind == "landlock":
        from .landlock import LandlockShell

        return LandlockShell(spec)
    return Shell(spec)


def signal_pipe() -> int:
    """A descriptor from which the number of each signal can be read."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def _print(text: str) -> None:
    with contextlib.suppress(OSError):  # the gateway may be gone
        os.write(sys.stdout.fileno(), f"{text}\n".encode())


def _remove(folder: str) -> None:
    # These programs cope with any depth and with folders that the command made unreadable.
    script = 'exec 2>/dev/null; rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
    try:
        os.rmdir(folder)
    except OSError:
        os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", script, folder], {}), 0)
