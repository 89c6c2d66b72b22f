"""Real sandboxes, whose proxy knows only loopback."""

import contextlib
import functools
from pathlib import Path

import pytest

from agent.safety.egress import Egress
from agent.sandbox import Kind, Sandbox
from profiles.base.clock import Clock
from profiles.base.files import make_folder
from profiles.people.identity import Role
from profiles.profile import Profile
from profiles.settings.sections import Boundaries, SandboxSettings


async def to_loopback(host, port):
    return ["127.0.0.1"]


def loopback_egress():
    boundaries = Boundaries(allowed_domains="*.allowed.test", allowed_networks="127.0.0.1")
    return Egress(boundaries, to_loopback)


@functools.cache  # each new sandbox probes the machine
def sandbox_with(clock=None, **settings):
    return Sandbox(SandboxSettings(**settings), loopback_egress(), clock or Clock())


class Shell:
    """One member's shell. `kind` is a kind of sandbox, or "off" for the owner's with none."""

    def __init__(self, kind, home, name=None, allowed_paths=(), **settings):
        self.kind = kind
        self.role = Role.OWNER if kind == "off" else Role.MEMBER
        name = name or ("default" if kind == "off" else "ada")
        self.profile = Profile(name, home, tuple(allowed_paths))
        self.workspace = make_folder(self.profile.workspace)
        self.settings = settings | ({"off_for_owner": True} if kind == "off" else {"kind": kind})

    async def __call__(self, command, *arguments, timeout=60, read_only=False):
        return await sandbox_with(**self.settings).run(
            self.profile,
            command,
            arguments=[str(argument) for argument in arguments],
            timeout=timeout,
            read_only=read_only,
            network=not read_only,
            role=self.role,
        )

    async def succeeding(self, attempts, *arguments, read_only=False):
        """Those of the commands that succeed. One shell tries them all, to save time."""
        script = "\n".join(
            f"if ({attempt}\n) >/dev/null 2>&1; then echo {index}; fi"
            for index, attempt in enumerate(attempts)
        )
        finished = await self(script, *arguments, read_only=read_only)
        assert finished.exit_code == 0, finished.output
        return [attempts[int(index)] for index in finished.output.split()]


async def works(kind):
    return await sandbox_with(kind=kind).kind() is not Kind.NONE


async def require(kind):
    if kind != "off" and not await works(kind):
        sandbox = sandbox_with(kind=kind)
        await sandbox.kind()
        ours = "Error(" in sandbox.obstacles or "Traceback" in sandbox.obstacles
        assert not ours, f"the fault is ours, and not the machine's: {sandbox.obstacles}"
        pytest.skip(f"{kind} does not work on this machine")
    if kind == "off" and not Path("/proc/self").exists():
        pytest.skip("processes are found through /proc")
    return kind


def sleepers(mark):
    """The processes that run `sleep MARK`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cmdline").read_bytes() == f"sleep\0{mark}\0".encode():
                found.append(int(entry.name))
    return found
