"""Programs that run other programs, and where in their arguments those are."""

import itertools
import re
from collections.abc import Iterator, Sequence

from agent.safety.shell.script import FOUND, UNKNOWN, ShellCommand

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish"}
INTERPRETER = re.compile(r"(python|perl|ruby|node|php)[\d.]*")

# Each with its options that take a value, and the operands that come before the command.
_WRAPPERS = {
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
    "doas": ("-u -C", 0),
    "pkexec": ("--user", 0),
    "env": ("-u -C --unset --chdir", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class --classdata", 0),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "stdbuf": ("-i -o -e --input --output --error", 0),
    "exec": ("-a", 0),
    "strace": ("-e -o -p -s", 0),
    "flock": ("-w -E --timeout", 1),
    "chroot": ("", 1),
    "taskset": ("", 1),
    "xargs": ("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs", 0),
    "parallel": ("-j -n --jobs", 0),
    "watch": ("-n --interval", 0),
    "ssh": ("-b -c -D -E -F -i -J -l -L -o -p -R", 1),
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "unshare"), ("", 0)),
    **dict.fromkeys(("coproc", "fakeroot", "npx"), ("", 0)),
}
_JOIN_THEIR_WORDS = {"watch", "ssh", "parallel"}
_RUNNERS = {"uv", "poetry", "pipenv", "pdm"}


def wrapped(command: ShellCommand) -> Iterator[Sequence[str] | str]:
    """What the command runs in turn: the words of a command, or shell text."""
    program, arguments = command.program, command.arguments
    if program in SHELLS:
        yield from _shell_text(command)
    elif program == "eval":
        yield " ".join(arguments)
    elif program == "trap":
        yield from command.operands[:1]
    elif program == "alias":
        yield from (word.partition("=")[2] for word in arguments)
    elif program in ("source", ".") and arguments[:1] in [(UNKNOWN,), ("/dev/stdin",)]:
        yield command.stdin or UNKNOWN
    elif program == "find":
        yield from _executed_by_find(arguments)
    elif program in _RUNNERS and arguments[:1] == ("run",):
        yield _after_options(arguments[1:], "--with --python -p --project --extra --group")
    elif program in ("su", "runuser", "script", "flock") and command.has("-c", "--command"):
        yield from _values(arguments, "c", "--command")
    elif program in _WRAPPERS:
        yield from _unwrapped(command)


def _unwrapped(command: ShellCommand) -> Iterator[Sequence[str] | str]:
    program, (valued, skipped) = command.program, _WRAPPERS[command.program]
    words = _after_options(command.arguments, valued)
    own = ShellCommand(program, command.arguments[: len(command.arguments) - len(words)])
    words = _after_options(words[skipped:], valued)
    if program == "command" and own.has("-v", "-V"):
        return
    if program == "env" and own.has("-S", "--split-string"):
        yield " ".join((*_values(own.arguments, "S", "--split-string"), *words))
    elif program in _JOIN_THEIR_WORDS:
        yield " ".join(words)
    elif program == "xargs" and words:
        mark = next(_values(own.arguments, "I", "--replace"), "") or "{}"
        yield [*(word.replace(mark, FOUND) for word in words), FOUND]
    else:
        yield words


def _after_options(words: Sequence[str], valued: str) -> Sequence[str]:
    at, options = 0, valued.split()
    while at < len(words) and re.match(r"-|\w+=", word := words[at]):
        last = f"-{word[-1]}" if re.fullmatch(r"-[A-Za-z]{2,3}", word) else word
        at += 2 if last in options and (last == word or word[:2] not in options) else 1
    return words[at:]


def _values(words: Sequence[str], letter: str, name: str) -> Iterator[str]:
    for word, following in itertools.pairwise((*words, "")):
        if found := re.fullmatch(rf"(?:-[a-z0-9]*?{letter}|{name}=?)(.*)", word, re.DOTALL):
            yield found[1] or following


def _shell_text(command: ShellCommand) -> Iterator[str]:
    words = [re.sub(r"^\+(?=[a-zA-Z]+$)", "-", word) for word in command.arguments]
    rest = words[_first_operand(words) :]
    own = ShellCommand(command.program, tuple(words[: len(words) - len(rest)]))
    if own.has("-c"):
        yield from rest[:1]
    elif own.has("-s") or rest[:1] in ([], ["/dev/stdin"]):
        yield command.stdin or ""
    elif rest[0] == UNKNOWN:
        yield UNKNOWN


def _first_operand(words: Sequence[str]) -> int:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if re.fullmatch(r"-[a-z]*[oO]|--rcfile|--init-file", words[at]) else 1
    return at


def _executed_by_find(arguments: Sequence[str]) -> Iterator[Sequence[str]]:
    words = iter(arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = itertools.takewhile(lambda each: each not in (";", "+"), words)
            yield [each.replace("{}", FOUND) for each in inner]
