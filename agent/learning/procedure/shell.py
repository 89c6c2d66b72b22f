"""Shell commands with slots. A value reaches the shell as a positional argument, never as text."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator

from agent.learning.procedure.results import ProcedureStopped
from agent.learning.procedure.templates import placeholders, render
from agent.safety.shell.operations import DATABASES, operations
from agent.safety.shell.parse import parse
from agent.safety.shell.script import Script, ShellCommand
from agent.safety.shell.wrappers import INTERPRETER, SHELLS

_PIECE = re.compile(r"\{\{|\}\}|\{[\w%+-]+\}|.", re.DOTALL)
_MARK = "HERMESSLOT"
# Where these occur, a word may be evaluated, or $1 may mean something else.
_EXPANSIONS = re.compile(r"\$[({\[\d@*']|`|\(\(|\[\[|<<|\(\s*\)|\w=\S*" + _MARK + r"\S*\s*(;|&|$)")
_EVALUATE = SHELLS | DATABASES | {"eval", "source", ".", "ssh", "su", "watch", "xargs", "parallel"}
_EVALUATE |= {"set", "shift", "let", "declare", "export", "read", "trap", "function", "make"}
_TAKE_A_PROGRAM = re.compile(rf"[gm]?awk|sed|jq|yq|bc|printf|{INTERPRETER.pattern}")
_ONLY_READ = """awk basename cat cd column comm cut date df diff dirname du echo file find free grep
    head jq ls md5sum nl paste printf pwd rg sed sha256sum sort stat tac tail test tr uniq uptime
    wc"""
_GIT_READS = "blame describe diff log ls-files rev-list shortlog show status"
_SANDBOX_ERRORS = re.compile(
    "Read-only file system|Permission denied|not permitted|unreachable|not resolve", re.IGNORECASE
)
_CURL_IGNORED_FLAGS = re.compile(
    r"-[sSfL]+|--(silent|show-error|fail|fail-with-body|location|compressed)"
)
_CURL_TIMING_OPTIONS = ("-m", "--max-time", "--connect-timeout", "--retry")
# Options that take a value and leave a request a plain GET, with what that value may be.
_CURL_VALUES = {
    **dict.fromkeys(("-H", "--header"), r"(?i:accept[\w-]*|content-type|user-agent):.*"),
    **dict.fromkeys(("-A", "--user-agent", "-w", "--write-out"), r"(?!@|.*%output).*"),
    **dict.fromkeys(("-o", "--output"), "/dev/null"),
    **dict.fromkeys(("-X", "--request"), "GET"),
}
# No value may choose the host.
_CURL_URL = re.compile(rf"(https?://)?(?![^/?]*{_MARK})(\w[\w.-]*|\[[\w:]+\])(:\d+)?([/?][^\0]*)?")


def unquote_placeholders(template: str) -> str:
    """One form for `cat {x}`, `cat "{x}"` and `cat '{x}'`: no placeholder is inside quotes."""
    done, quote, opened, escaped = "", "", False, False
    for piece in _PIECE.findall(template):
        if placeholders(piece):
            done, opened = done + (quote if opened else "") + piece, False
        elif piece == quote and not escaped:
            done, quote, opened = done + (quote if opened else ""), "", False
        elif piece in "'\"" and not quote and not escaped:
            quote = piece
        else:
            done, opened = done + ("" if opened else quote) + piece, bool(quote)
        escaped = piece == "\\" and not escaped and quote != "'"
    return done if placeholders(template) else template


def bind(template: str, value_of: Callable[[str], str]) -> tuple[str, tuple[str, ...]]:
    """The command as it reads, and as it runs: a script and its positional arguments."""
    values = {name: value_of(name) for name in placeholders(template)}
    names = list(values)
    for name in names:
        # The agent's own command would have taken these for an option, or expanded them.
        if re.search(r"^[-+~@]|[*?\[]", values[name]):
            raise ProcedureStopped(f"the value of {name} is not safe to pass to a command")
    script = render(template, lambda name: f'"${{{names.index(name) + 1}}}"')
    shown = render(template, lambda name: shlex.quote(values[name]))
    return shown, (script, *values.values())


def evaluates_a_placeholder(template: str) -> bool:
    """Whether a value could end up as code, though it is passed as an argument."""
    if not placeholders(template):
        return False
    text = render(template, lambda _: _MARK)
    script = parse(text)
    expands = script.uncertain or bool(_EXPANSIONS.search(text))
    return expands or any(map(_may_run_a_value, script.commands))


def _may_run_a_value(command: ShellCommand) -> bool:
    if _MARK.lower() in command.program or command.program in _EVALUATE:
        return True
    if not _TAKE_A_PROGRAM.fullmatch(command.program):
        return False
    # These may be given a file by itself, after their program.
    pairs = zip(("", *command.arguments), command.arguments, strict=False)
    return any(word != _MARK or before[:1] in ("-", "") for before, word in pairs if _MARK in word)


def only_reads(command: str) -> bool:
    """False for any script file: one that handles its own errors would lose writes silently."""
    script = parse(command)
    harmless = not (_writes(script) or script.uncertain or operations(script))
    return harmless and all(map(_reads, script.commands))


def is_plain_get(template: str) -> bool:
    """Whether it only fetches fixed hosts with curl, and filters what comes back."""
    script = parse(render(template, lambda _: _MARK))
    harmless = not (_writes(script) or script.uncertain) and operations(script) == {"web"}
    return harmless and all(_reads(each) or _gets(each) for each in script.commands)


def _reads(command: ShellCommand) -> bool:
    match command.program:
        case "git":
            return any(verb in _GIT_READS.split() for verb in command.verbs)
        case "sed" | "sort":
            return not command.has("-i", "--in-place", "-o", "--output")
        case "awk":
            return not re.search(r"system|getline|print.*[>|]", command.text)
        case "python" | "python3":
            return command.arguments == ("-m", "json.tool")
    return command.program in _ONLY_READ.split()


def _gets(command: ShellCommand) -> bool:
    words = curl_words(command.arguments)
    return command.program == "curl" and all(
        re.fullmatch(_CURL_VALUES[word], next(words, ""))
        if word in _CURL_VALUES
        else word in ("-I", "-i") or _CURL_URL.fullmatch(word)
        for word in words
    )


def curl_words(given: Iterable[str]) -> Iterator[str]:
    """Without the options that models give or leave out at whim, which change no request."""
    words = (re.sub(r"^-[sSfL]+([mHAwo])$", r"-\1", word) for word in given)
    for word in words:
        if word in _CURL_TIMING_OPTIONS:
            next(words, "")
        elif not _CURL_IGNORED_FLAGS.fullmatch(word):
            yield word


def _writes(script: Script) -> bool:
    return not all(re.fullmatch(r"/dev/null|.*/[12]", path) for path in script.written)


def was_blocked_by_sandbox(output: str) -> bool:
    """Whether a read-only command seems to have needed more than to read."""
    return bool(_SANDBOX_ERRORS.search(output))


def split(command: str) -> list[str]:
    """The command's words, so that two ways of quoting them compare as equal."""
    reader = shlex.shlex(command, posix=True, punctuation_chars=True)
    reader.whitespace_split, reader.commenters = True, ""
    try:
        return list(reader)
    except ValueError:
        return [command]
