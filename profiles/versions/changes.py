"""A person's operations on versions and marks: list, restore and trust. All of this blocks."""

import contextlib
import os
import posixpath
import secrets
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from profiles.base.errors import HermesError
from profiles.paths import PathNotAllowed, PathPolicy
from profiles.versions.marks import UntrustedMarks, key_of
from profiles.versions.recorder import ChangeCause
from profiles.versions.scan import is_dependency, is_scanned
from profiles.versions.store import VersionStore
from profiles.versions.tracker import WorkspaceVersions
from profiles.workspace import INSTRUCTIONS, Workspace

KINDS = ("deleted", "changed", "created")
_PATHS_NAMED = 3
_AT_OR_UNDER = "(:path = x'' OR path = :path OR (path > :first AND path < :last))"


@dataclass(frozen=True, slots=True)
class FileChange:
    """What one call did to the files."""

    number: int
    at: float
    cause: str
    untrusted: bool  # then a stranger may have chosen the names
    deleted: list[str]
    changed: list[str]
    created: list[str]

    def summary(self) -> str:
        kinds = zip(KINDS, (self.deleted, self.changed, self.created), strict=True)
        return "; ".join(f"{fate} {named(paths)}" for fate, paths in kinds if paths)

    def when(self, zone: tzinfo) -> str:
        return f"{datetime.fromtimestamp(self.at, zone):%a %d %b %H:%M}"


@dataclass(frozen=True, slots=True)
class Restored:
    """The outcome of a restore, with a text for the person."""

    text: str
    undo: int  # the number of the change that it made, if it made one
    untrusted: bool


class _Version(NamedTuple):
    path: str
    mode: int
    content: int | None
    size: int


def named(paths: list[str]) -> str:
    first = sorted(paths, key=lambda path: "/." in f"/{path}")[
        :_PATHS_NAMED
    ]  # before those of .git
    names = ("".join(filter(str.isprintable, path))[-80:] for path in first)
    more = f" and {len(paths) - _PATHS_NAMED:,} more" if len(paths) > _PATHS_NAMED else ""
    return ", ".join(names) + more


def changes(versions: WorkspaceVersions, path: str, limit: int) -> list[FileChange]:
    """The latest first. With `path`, only what was done to that file or in that folder."""
    place, found = _place(versions, path), list[FileChange]()
    with versions.open() as (store, marks):
        versions.record_changes(
            store, marks, ChangeCause(steered_run="listing")
        )  # which evicts nothing
        for number, at, cause, untrusted in store.db.execute(
            "SELECT * FROM changes ORDER BY at DESC, id DESC"
        ):
            paths: dict[str, list[str]] = {fate: [] for fate in KINDS}
            for name, fate, marked in store.db.execute(
                f"""SELECT path, fate, untrusted FROM versions LEFT JOIN contents ON id = content
                    WHERE change = :change AND {_AT_OR_UNDER} ORDER BY path""",
                {"change": number, **place},
            ):
                paths[fate].append(name.decode(errors="replace"))
                untrusted = untrusted or marked
            if any(paths.values()):
                found.append(FileChange(number, at, cause or "outside", bool(untrusted), **paths))
            if len(found) == limit:
                break
    return found


def feeds_the_prompt(versions: WorkspaceVersions, number: int, path: str) -> bool:
    """Whether restoring this could change AGENTS.md."""
    profile, place = versions.profile, _place(versions, path)
    with versions.open() as (store, _):
        names = {posixpath.basename(v.path).casefold() for v in _versions(store, number, place)}
    folders = (profile.workspace, profile.working_folder)
    return INSTRUCTIONS.casefold() in names or any((f / INSTRUCTIONS).is_symlink() for f in folders)


def restore(
    versions: WorkspaceVersions, number: int, path: str, person: str, steered_run: str = ""
) -> Restored:
    """Put the files of a change back as they were before it. That is a change too."""
    path_policy, place = PathPolicy(versions.profile), _place(versions, path)
    with versions.open() as (store, marks):
        wanted = _versions(store, number, place)
        store.spared |= {each.content for each in wanted if each.content}
        # Where no scan reaches, only a file tool is seen, and its change has one file.
        file = None if is_scanned(wanted[0].path) else path_policy.workspace / wanted[0].path
        unkept = versions.record_changes(
            store, marks, ChangeCause(steered_run=steered_run), file
        ).unkept
        store.commit()  # what is about to be replaced
        if not wanted[0].path.startswith("/"):
            growth = sum(each.size - _size(path_policy.workspace / each.path) for each in wanted)
            Workspace(versions.profile, versions.max_workspace_bytes, person).take_room(growth)
        failed = set(_restore_files(store, marks, path_policy, wanted))
        recorder = versions.record_changes(store, marks, ChangeCause("restore", steered_run), file)
        recorder.forget(wanted[0].path)
        undo = recorder.change
        untrusted = bool(store.value("SELECT untrusted FROM changes WHERE id = ?", number))
    done = [each for each in wanted if each.path not in failed]
    lost = sorted({each.path for each in done}.intersection(unkept))
    parts = {
        "Restored {}.": [each.path for each in done if each.content],
        "Removed {}, which that change had made.": [each.path for each in done if not each.content],
        "There was no room to keep what {} held until now.": lost,
        "Could not restore {}. Move away what is in its place, and try again.": sorted(failed),
    }
    text = " ".join(words.format(named(paths)) for words, paths in parts.items() if paths)
    if not (undo or failed or lost):
        text = "The files are already as they were before that change."
    return Restored(text, undo, untrusted)


def trust(versions: WorkspaceVersions, path: str) -> int:
    """Take the mark off a file, or off all in a folder. Return how many there were."""
    key = os.fsdecode(_place(versions, path)["path"])
    with versions.open() as (store, marks):
        versions.record_changes(store, marks, ChangeCause(steered_run="trusting"))
        inside = f"{key}/" if key else ""
        trusted = {each for each in marks.paths if each == key or each.startswith(inside)}
        if marks.covers_folder_of(f"{inside}*" if key not in trusted else key) or (
            is_dependency(inside) and not key.startswith("/")
        ):
            raise HermesError(
                "All of that folder is untrusted. Copy the file out of it, and trust the copy."
            )
        marks.paths -= trusted
        for folder, name, content in store.db.execute(
            "SELECT folder, name, id FROM files JOIN contents ON id = content WHERE untrusted"
        ).fetchall():
            if os.fsdecode(posixpath.join(folder, name, b"")).startswith(inside):
                store.db.execute("UPDATE contents SET untrusted = 0 WHERE id = ?", [content])
    return len(trusted)


def _place(versions: WorkspaceVersions, path: str) -> dict[str, bytes]:
    """By its spelling alone, since what it named may be gone, or be a link by now."""
    profile = versions.profile
    if path == "~" or path.startswith("~/") or not path:
        start, path = profile.workspace, path[2:]
    else:
        start = profile.working_folder
    real = Path(os.path.normpath(start.resolve() / path))
    try:
        key = os.fsencode(key_of(profile.workspace.resolve(), real))
    except UnicodeEncodeError:
        raise HermesError(f"{path!a} is not a valid file name. Check the path.") from None
    return {"path": key, "first": key + b"/", "last": key + b"0"}


def _versions(store: VersionStore, number: int, place: dict[str, bytes]) -> list[_Version]:
    rows = store.db.execute(
        f"""SELECT path, mode, content, COALESCE(size, 0)
            FROM versions LEFT JOIN contents ON id = content
            WHERE change = :change AND {_AT_OR_UNDER} ORDER BY content IS NOT NULL, path""",
        {"change": number if 0 < number < 2**63 else 0, **place},
    )
    if found := [_Version(os.fsdecode(path), *rest) for path, *rest in rows]:
        return found
    what = "has no such file" if place["path"] else "is not kept"
    raise HermesError(f"Change {number} {what}. List the changes, and choose one of those.")


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0


def _restore_files(
    store: VersionStore, marks: UntrustedMarks, path_policy: PathPolicy, wanted: list[_Version]
) -> Iterator[str]:
    """Yields the paths that it could not. No link is followed on the way to one."""
    marked = "SELECT untrusted FROM contents WHERE id = ?"
    # Saved first, so that no crash leaves a file without its mark.
    marks.paths.update(each.path for each in wanted if store.value(marked, each.content))
    marks.save()
    for path, mode, content, _ in wanted:
        real = path_policy.workspace / path
        try:
            if path_policy.is_read_only(real):
                raise PathNotAllowed
            with path_policy.folder(real.parent, create=0o700 if content else 0) as folder:
                if content:
                    _write(folder, real.name, mode, store.chunks(content))
                else:
                    os.unlink(real.name, dir_fd=folder)
            # Empty folders are not kept, but without these two git sees no repository.
            for name in ("objects", "refs") if content and real.match(".git/HEAD") else ():
                with path_policy.folder(real.parent / name, create=0o700):
                    pass
        except (OSError, PathNotAllowed) as error:
            if content or not isinstance(error, FileNotFoundError):
                yield path


def _write(folder: int, name: str, mode: int, chunks: Iterable[bytes]) -> None:
    draft = f".draft-{secrets.token_hex(8)}"
    try:
        if stat.S_ISLNK(mode):
            os.symlink(b"".join(chunks), draft, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.writelines(chunks)
                os.fchmod(file.fileno(), mode & 0o777)
        with contextlib.suppress(OSError):
            os.rmdir(name, dir_fd=folder)  # an empty folder in its place
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
