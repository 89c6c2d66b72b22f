"""A profile's cron/jobs.json, which people also edit by hand."""

import asyncio
import contextlib
import json
import os
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cron.job import RawJob
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.base.files import read_text, try_lock, write_text
from profiles.home import Home
from profiles.registry import is_name

VERSION = 1
NAME = "cron/jobs.json"
LOCK_SECONDS = 10
SHAPE = '{"version": 1, "jobs": []}'


class DamagedFile(HermesError):
    """A jobs.json that cannot be read or parsed."""


class FileLocked(HermesError):
    """A jobs.json that another task or process has locked."""


@dataclass(frozen=True)
class JobsFile:
    """One profile's jobs.json, with its lock."""

    root: Path  # the profile's

    @property
    def path(self) -> Path:
        return self.root / NAME

    def stamp(self) -> str:
        return _stamp(str(self.root))

    def read(self) -> list[RawJob]:
        try:
            if (text := read_text(self.path)) is None:
                return []
            content = json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            raise self._damaged(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
        except (HermesError, ValueError, RecursionError) as error:
            raise self._damaged(str(error).replace(str(self.path), "it").rstrip(".")) from None
        jobs = content.get("jobs") if isinstance(content, dict) else None
        if not isinstance(jobs, list) or not all(isinstance(entry, dict) for entry in jobs):
            raise self._damaged(f"it should look like {SHAPE}, with an object for each job")
        if content.get("version", VERSION) not in (VERSION, str(VERSION)):
            raise self._damaged(f"only version {VERSION} is known")
        return jobs

    def write(self, entries: list[RawJob]) -> None:
        content = json.loads(read_text(self.path) or SHAPE) | {"jobs": entries}
        try:
            write_text(self.path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
        except (OSError, UnicodeError) as error:
            raise HermesError(
                f"Cannot write {NAME}: {getattr(error, 'strerror', error)}. Nothing was changed."
            ) from error

    @contextlib.asynccontextmanager
    async def locked(self, clock: Clock) -> AsyncIterator[None]:
        """Keep out other tasks and processes. The folder is locked, as the file gets replaced."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # erased, or closed to us: reading then says so
                descriptor = os.open(self.root, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                await _acquire(descriptor, clock)
            yield

    def _damaged(self, why: str) -> DamagedFile:
        return DamagedFile(
            f"profiles/{self.root.name}/{NAME} cannot be read: {why}. Fix it by hand. "
            "It was left as it is, and its last good jobs keep running."
        )


async def stamps(home: Home) -> dict[str, str]:
    """The stamp of each profile that has a jobs file."""

    def sweep() -> dict[str, str]:
        with contextlib.suppress(FileNotFoundError), os.scandir(home.profiles) as folders:
            # Not a draft of an import, nor someone's `default.bak`.
            profiles = (each for each in folders if is_name(each.name))
            return {each.name: stamp for each in profiles if (stamp := _stamp(each.path))}
        return {}

    return await asyncio.to_thread(sweep)


def _stamp(root: str) -> str:
    """Changes with the file, and with the settings that give its default zone. Empty if absent."""
    stamp = ""
    for name in (NAME, "config.yaml"):
        try:
            status = os.stat(f"{root}/{name}")  # noqa: PTH116 - Path would triple a sweep's cost
        except (FileNotFoundError, NotADirectoryError):
            break
        except OSError as error:
            return f"{stamp}error {error.errno}"
        stamp += f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}:{status.st_mtime_ns} "
    return stamp


async def _acquire(descriptor: int, clock: Clock) -> None:
    for _ in range(LOCK_SECONDS * 50):
        if try_lock(descriptor):
            return
        await clock.sleep(0.02)
    raise FileLocked(f"Another command is changing {NAME}. Try again in a moment.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{repeated!a} is given twice in one object")
    return content
