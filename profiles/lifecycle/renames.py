"""The files that a merge renames, and the jobs and memories that name them."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from profiles.base.files import lies_in

_START = r"(?:(?<![\w./~-])|(?<=(?<![\w.])\./)|(?<=~/)|(?<=HOME/)|(?<=HOME\}/))"
_END = r"(?![\w-]|\.\w)"
_PROGRAM_BYTES = 2**20  # how much of a file that a job names is searched


@dataclass(frozen=True)
class Renames:
    """What one profile's files and skills are called once they have joined another's."""

    workspace: Path  # where they are until then
    new_workspace: Path
    files: Mapping[str, str]  # at the top of the workspace
    skills: Mapping[str, str]

    def in_text(self, text: str) -> str:
        """Only what must be a path is changed: `todo.txt` and `notes/`, but not `notes`."""

        def renamed(found: re.Match[str]) -> str:
            name = found["name"]
            is_path = "." in name or text.startswith("/", found.end()) or found["root"]
            is_path = is_path or text.endswith("/", 0, found.start())
            return f"{found['root'] or ''}{self.files[name]}" if is_path else name

        changed = self._pattern().sub(renamed, text)
        return changed.replace(f"{self.workspace}/", f"{self.new_workspace}/")

    def follow(self, job: dict[str, Any]) -> str:
        """Change the job to name its own files. Return what is still ambiguous, if anything."""
        fields = [key for key in ("prompt", "script") if isinstance(job.get(key), str)]
        programs = [text for key in fields for text in self._files_named_in(job[key])]
        for key in fields:
            job[key] = self.in_text(job[key])
        for text in (*(job[key] for key in fields), *programs):
            if found := self._pattern().search(text):
                return f"`{found['name']}`, which is now `{self.files[found['name']]}`"
        skills = re.findall(r"[\w.-]+", str(job.get("skills") or ""))
        return next((f"the skill `{name}`" for name in skills if name in self.skills), "")

    def _pattern(self) -> re.Pattern[str]:
        names = "|".join(map(re.escape, sorted(self.files, key=len, reverse=True))) or "(?!)"
        root = re.escape(f"{self.workspace}/")
        return re.compile(rf"(?:(?P<root>{root})|{_START})(?P<name>{names}){_END}")

    def _files_named_in(self, text: str) -> list[str]:
        """Such as the program that a script runs, which opens files of its own."""
        texts, workspace = [], self.workspace.resolve()
        for word in set(re.findall(r"[\w./-]+", text.replace("~/", ""))) if self.files else ():
            with contextlib.suppress(OSError, RuntimeError):  # too long a name, or a loop of links
                path = (workspace / word.rstrip(".")).resolve()
                if lies_in(path, workspace) and path.is_file():
                    with path.open("rb") as file:
                        texts.append(file.read(_PROGRAM_BYTES).decode(errors="replace"))
        return texts
