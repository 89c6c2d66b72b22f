"""The skills that the agent writes, and their versions. Everything here blocks.

A skill is the agent's only while its folder holds exactly the bytes of a version that was saved
here. Versions lie outside every folder that a tool can reach, so no file can claim authorship.
"""

import contextlib
import json
from collections.abc import Iterator

from agent.skills import document
from agent.skills.document import FILE, Document
from agent.skills.library import Skill, Skills, stems
from profiles.base.errors import HermesError
from profiles.base.files import locked, write_text
from profiles.profile import Profile

KEPT_VERSIONS = 20
MAX_CHARACTERS = 20_000
SAME_PURPOSE = 0.7
SAME_INSTRUCTIONS = 0.8


class OwnSkill:
    """A private skill that the agent writes, with its versions. It need not exist yet."""

    def __init__(self, profile: Profile, name: str, *, dry_run: bool = False) -> None:
        self.name, self._dry_run = document.checked_name(name), dry_run
        self._profile, self._skills = profile, Skills(profile)
        self._folder = profile.skill_folders[0] / self.name
        self._file = self._folder / FILE
        self._history = profile.root / "skill-versions" / self.name

    def versions(self) -> dict[int, bytes]:
        files = (file for file in self._history.glob("*.md") if file.stem.isdecimal())
        return dict(sorted((int(file.stem), file.read_bytes()) for file in files))

    def live_version(self) -> int | None:
        """None if the skill is absent, or is not as the agent left it."""
        if self._folder.is_symlink() or self._file.is_symlink() or not self._file.is_file():
            return None
        if self._visible_files() != [FILE]:
            return None
        content = self._file.read_bytes()
        return next((n for n, saved in self.versions().items() if saved == content), None)

    def create(self, content: str, description: str = "") -> int:
        with self._changing():
            text = self._composed(content, description)
            if self._file.exists() and self._file.read_bytes() != text.encode():
                raise HermesError(f"{self.name} exists already. Change it with edit or patch.")
            self._refuse_near_copy(document.parse(text, self.name))
            return self._save(text)

    def edit(self, content: str, description: str = "") -> int:
        with self._changing():
            current = self._current()
            return self._save(
                self._composed(content or current.body, description, current.description)
            )

    def patch(self, old: str, new: str) -> int:
        with self._changing():
            self._current()
            text = self._file.read_text(encoding="utf-8")
            if (count := text.count(old) if old else 0) != 1:
                raise HermesError(f"old_string must occur once in the skill, not {count} times.")
            return self._save(self._composed(text.replace(old, new)))

    def delete(self) -> None:
        with self._changing():
            self._current()
            if self._dry_run:
                return
            self._file.unlink()
            with contextlib.suppress(OSError):  # a file manager's hidden files stay
                self._folder.rmdir()

    def roll_back(self, version: int | None = None) -> int:
        """By default to the version before the live one, or to the last of a deleted skill."""
        with self._changing():
            versions, live = self.versions(), self.live_version()
            if version is None:
                version = max((n for n in versions if live is None or n < live), default=0)
            if version not in versions:
                kept = ", ".join(map(str, versions)) or "none"
                raise HermesError(f"{self.name} has no such version to go back to. Kept: {kept}.")
            if not self._dry_run:
                write_text(self._file, versions[version].decode())
            return version

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Keep other chats and the command line out, and refuse what is not the agent's."""
        with locked(self._history.parent, "skill"):
            if self.live_version() is None and (self._visible_files() or self._name_is_in_use()):
                raise HermesError(
                    f"{self.name} was written, installed or edited by a person, so only a person "
                    "may change it. Suggest the change to them."
                )
            yield

    def _name_is_in_use(self) -> bool:
        return self._folder.is_symlink() or any(s.name == self.name for s in self._skills.scan())

    def _visible_files(self) -> list[str]:
        return [path.name for path in self._folder.glob("[!.]*")]

    def _current(self) -> Document:
        if not self._file.exists():
            raise HermesError(f"There is no skill named {self.name}. Create it first.")
        return document.read(self._folder)

    def _composed(self, content: str, description: str = "", default_description: str = "") -> str:
        """`content` is a whole SKILL.md, or only the instructions."""
        content = content.replace("\r\n", "\n").strip()
        if len(content) > MAX_CHARACTERS:
            raise HermesError(f"Keep a skill under {MAX_CHARACTERS:,} characters.")
        if content.startswith("---"):
            given = document.parse(content, self.name)
            if given.name != self.name:
                raise HermesError(f"The front matter names {given.name}, not {self.name}.")
            content, default_description = given.body, given.description
        if not content or not (description := (description or default_description).strip()):
            raise HermesError("A skill needs a description, and instructions as its content.")
        quoted = json.dumps(description, ensure_ascii=False)
        text = f"---\nname: {self.name}\ndescription: {quoted}\n---\n\n{content}\n"
        document.parse(text, self.name)
        return text

    def _refuse_near_copy(self, new: Document) -> None:
        for skill in self._skills.all():
            if skill.name != self.name and _is_near_copy(new, skill):
                ours = OwnSkill(self._profile, skill.name).live_version() is not None
                offer = f'Edit it instead: action "edit", name "{skill.name}".'
                raise HermesError(
                    f"Not saved: this is nearly the same as {skill.name} ({skill.description}). "
                    + (offer if ours else "Use that one, or suggest a change to its author.")
                )

    def _save(self, text: str) -> int:
        """The version is written first, so a crash never leaves a skill without its author."""
        versions = self.versions()
        if (live := self.live_version()) and versions[live] == text.encode():
            return live
        number = max(versions, default=0) + 1
        if self._dry_run:
            return number
        write_text(self._history / f"{number}.md", text)
        write_text(self._file, text)
        different = [n for n, saved in versions.items() if saved != text.encode()]
        for stale in versions.keys() - different[1 - KEPT_VERSIONS :]:
            (self._history / f"{stale}.md").unlink()
        return number


def _is_near_copy(new: Document, skill: Skill) -> bool:
    return (
        _overlap(new.description, skill.description) >= SAME_PURPOSE
        or _overlap(new.body, document.read(skill.folder).body) >= SAME_INSTRUCTIONS
    )


def _overlap(one: str, other: str) -> float:
    ours, theirs = stems(one), stems(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)
