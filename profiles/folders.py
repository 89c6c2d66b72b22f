"""A profile's files as a whole: reading, merging and removing them. Every function blocks."""

import contextlib
import itertools
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from profiles.errors import HermesError
from profiles.files import make_folder, read_text, write_text

MAX_DEPTH = 100
SCRATCH = "tmp"
WORKTREES = "work"
JOBS = PurePath("cron/jobs.json")


def each_file(root: Path) -> Iterator[tuple[PurePath, BinaryIO]]:
    """The ordinary files, opened. No link is followed, even one that a shell swaps in."""
    root = root.resolve()
    for folder, folders, names, descriptor in os.fwalk(root):
        place = Path(folder).relative_to(root)
        if len(place.parts) > MAX_DEPTH:
            raise HermesError(
                f"The folder {PurePath(*place.parts[:3])} is nested over {MAX_DEPTH} deep. "
                "Remove it, and try again."
            )
        if not place.parts and SCRATCH in folders:
            folders.remove(SCRATCH)
        for name in sorted(names):
            try:
                if not stat.S_ISREG(os.lstat(name, dir_fd=descriptor).st_mode):
                    continue
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                opened = os.open(name, flags, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise HermesError(
                    f"Cannot read {place / name}: {error.strerror}. Check its permissions."
                ) from error
            with os.fdopen(opened, "rb") as file:
                yield place / name, file


def add_file(path: Path, content: Any, mode: int) -> None:
    make_folder(path.parent)
    with path.open("xb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o700 if mode & stat.S_IXUSR else 0o600)


def remove(root: Path) -> None:
    """Remove a folder, with any in it that a program has made read-only."""
    if root.is_symlink():
        root.unlink()
    elif root.exists():
        # Unlike shutil, these programs cope with any depth, which a shell can make.
        script = 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }'
        command = ["/bin/sh", "-c", script, str(root.absolute())]
        if (removing := subprocess.run(command, capture_output=True, env={})).returncode:
            why = removing.stderr.decode(errors="replace").strip().rpartition(": ")[2]
            raise HermesError(f"Cannot remove {root}: {why}. Check its permissions.")


def merge(source: Path, target: Path) -> None:
    """Move all but scratch files over. Run again after a crash, it goes on where it was."""
    _hand_over_jobs(source.parent, source.name, target.name)
    if not source.is_dir():
        return
    _join_jobs(source, target)
    for memory in sorted(source.glob("memories/*.md")):
        kept = target / "memories" / memory.name
        ours, theirs = (read_text(kept) or "").strip(), (read_text(memory) or "").strip()
        if not f"\n{ours}".endswith(f"\n{theirs}"):
            write_text(kept, "\n".join(filter(None, (ours, theirs))) + "\n")
        memory.unlink()
    make_folder(target)
    for entry in sorted(source.iterdir()):
        if entry.name == SCRATCH:
            continue
        if entry.is_dir() and not entry.is_symlink():
            for inner in sorted(entry.iterdir()):
                _move(inner, make_folder(target / entry.name), source.name)
        else:
            _move(entry, target, source.name)


def _move(entry: Path, folder: Path, origin: str) -> None:
    marks = itertools.chain(["", f"-{origin}"], (f"-{origin}-{n}" for n in itertools.count(2)))
    places = (
        folder / (f"{entry.stem[:40]}{mark}{entry.suffix[:20]}" if mark else entry.name)
        for mark in marks
    )
    if entry.is_dir() and not entry.is_symlink():
        entry.chmod(entry.stat().st_mode | stat.S_IWUSR)  # moving a folder rewrites its `..`
    entry.rename(next(place for place in places if not os.path.lexists(place)))


def _hand_over_jobs(profiles: Path, creator: str, successor: str) -> None:
    """In every profile, since a person also makes jobs in groups."""
    for path in profiles.glob(f"[a-z0-9]*/{JOBS}"):
        with contextlib.suppress(HermesError):  # a damaged file is its own profile's trouble
            content = _jobs_in(path)
            if theirs := [job for job in content["jobs"] if job.get("creator") == creator]:
                for job in theirs:
                    job["creator"] = successor
                _save_jobs(path, content)


def _save_jobs(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def _join_jobs(source: Path, target: Path) -> None:
    ours, theirs = _jobs_in(target / JOBS), _jobs_in(source / JOBS)
    for job in theirs["jobs"]:
        if "id" in job and any(
            each != job and each.get("id") == job["id"] for each in ours["jobs"]
        ):
            job["id"] = f"{str(job['id'])[:19]}-{source.name[-20:]}"
        if job not in ours["jobs"]:
            ours["jobs"].append(job)
    if theirs["jobs"]:
        _save_jobs(target / JOBS, ours)
    (source / JOBS).unlink(missing_ok=True)


def _jobs_in(path: Path) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads((read_text(path) or "").strip() or '{"jobs": []}'):
            case {"jobs": list(jobs)} as found if all(isinstance(job, dict) for job in jobs):
                return dict(found)
    raise HermesError(f"{path} is not a list of jobs. Have it mended, and try again.")
