"""The result of parsing shell text."""

import posixpath
from dataclasses import dataclass, field

UNKNOWN = "\0"  # in a word, a part that is known only when the command runs
FOUND = UNKNOWN + "{}"  # a word that find or xargs supplies
_VALUED = ("-C", "-c", "-n", "--namespace", "--context", "--profile", "--git-dir", "--work-tree")


@dataclass(frozen=True, slots=True)
class ShellCommand:
    """One simple command: a program and its arguments."""

    program: str  # without its folder
    arguments: tuple[str, ...] = ()  # unquoted
    folder: str = "."  # where an earlier `cd` has led from the start; ~ is the workspace
    stdin: str | None = None  # a here-document's text; UNKNOWN for a pipe

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not word.startswith("-")]

    @property
    def verbs(self) -> list[str]:
        """The words that may name a subcommand, as `push` does in `git -C repo push`."""
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        words = [word for before, word in pairs if before not in _VALUED and word[:1] != "-"]
        return words[: 1 if self.program == "git" else 3]

    @property
    def text(self) -> str:
        return " ".join((self.program, *self.arguments))

    def has(self, *options: str) -> bool:
        """Whether one of the options is given, be it as in `-rf` or as in `--force=yes`."""
        given = {word.partition("=")[0] for word in self.arguments}
        clusters = [word[1:] for word in given if word[:1] == "-" and word[1:2] != "-"]
        given |= {f"-{letter}" for cluster in clusters for letter in cluster}
        return not given.isdisjoint(options)


@dataclass
class Script:
    """The commands in a shell text, and what could not be determined about it."""

    commands: list[ShellCommand] = field(default_factory=list)  # wrappers, and what they wrap
    written: list[str] = field(default_factory=list)  # the targets of redirections
    uncertain: bool = False  # it may start a program that is not among `commands`
    runs_unseen: bool = False  # it runs code that another command supplies
    too_deep: bool = False  # reading it was given up
    fork_bomb: bool = False


def located(folder: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.join(folder, path)
