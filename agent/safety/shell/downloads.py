"""The downloads and npm installs in shell text, as far as its words show."""

import re
import shlex
from dataclasses import dataclass

from agent.safety.shell.operations import DOWNLOADERS
from agent.safety.shell.script import UNKNOWN, Script

_SYSTEM_PROGRAMS_ONLY = 'PATH=${PATH%%:"$HOME"/.local/*}; '
# Goes before a plain GET, so that no file in the workspace can add to the request.
PRELUDE = (
    _SYSTEM_PROGRAMS_ONLY + 'set -f; curl() { command curl -q "$@"; }; '
    'wget() { command wget --no-config "$@"; }; '
)
_MAX_CHARACTERS = 4000
_WORD = r"""(?:'[^'\n]*'|"[^"$`\\\n]*"|[\w@%+=:,./?*-])++"""
_PIECE = re.compile(rf" *+(2>&1(?= |$)|2?>>?|&&|[|;\n]|{_WORD})")
_GLOB = re.compile(r"""(?:'[^']*'|"[^"]*"|[^'"*?])*+[*?]""")
_FILE = r"/dev/null|(/tmp/)?\w[\w.-]*(/\w[\w.-]*)*"
_FILTERS = {"cat", "cut", "echo", "grep", "head", "jq", "ls", "mkdir", "tail", "tr", "uniq", "wc"}
_ACCEPT = r"(?i:accept): ?(\*/\*|application/(json|xml|vnd\.github\+json)|text/(html|plain|csv))"
_AGENT = r"Mozilla/5\.0"
_NUMBER = r"\d{1,4}"
# Each option that leaves a request as it is, with the value that it takes.
_OPTIONS = {
    "curl": {
        r"-[sSfLIiO]+|--(silent|show-error|fail|fail-with-body|location|compressed|head)": None,
        r"-[sSfL]*o|--output|-w|--write-out": r"[^@].*|-",
        r"-m|--max-time|--connect-timeout|--retry": _NUMBER,
        r"-H|--header": rf"{_ACCEPT}|(?i:user-agent): ?{_AGENT}",
        r"-A|--user-agent": _AGENT,
        r"-X|--request": "GET",
    },
    "wget": {r"-q|--quiet|-nv|-q?O-": None, r"-q?O|-P": r".+", r"-T|-t": _NUMBER},
}
# Goes before an install, so that neither a package nor a file in the workspace runs code in it.
# Git would, as its settings name programs.
NPM_PRELUDE = _SYSTEM_PROGRAMS_ONLY + "export npm_config_ignore_scripts=true npm_config_git=false; "
_NPM_OPTION = (
    r"-[DEgOPSy]|--(save(-dev|-exact|-optional|-prod)?|global|yes|silent|quiet|json|force"
    r"|no-(audit|fund|save|progress)|legacy-peer-deps|production"
    r"|(omit|include|loglevel)=\w+|prefix)"
)
_NPM_INSTALL = re.compile(
    rf"npm (init (-y|--yes)|(install|i|ci|add|update|uninstall|view|info|outdated|audit)"
    rf"( ({_NPM_OPTION}|--ignore-scripts(?! (false|null))|[\w@./]\S*))*)"
)


@dataclass(frozen=True, slots=True)
class PlainGet:
    """A command that sends nothing but GETs of these addresses, when it follows PRELUDE."""

    urls: tuple[str, ...]
    prints_as_is: bool  # its output is only what the servers said


def plain_get(text: str) -> PlainGet | None:
    """Stricter than the parser: whatever is not known to be harmless gives None."""
    if len(text) > _MAX_CHARACTERS or not ("curl" in text or "wget" in text):
        return None
    urls, as_is = list[str](), True
    for program, *words in _simple_commands(text.strip()) or [[""]]:
        if program in _OPTIONS and (found := _urls(program, words)):
            urls += found
            as_is = as_is and not {"-w", "--write-out"}.intersection(words)
        elif program in _FILTERS:
            counts = all(re.fullmatch(r"-[nc]|-?\d+", word) for word in words)
            as_is = as_is and program in ("head", "tail") and counts
        else:
            return None
    return PlainGet(tuple(urls), as_is) if urls else None


def _simple_commands(text: str) -> list[list[str]] | None:
    commands, at, redirected = [list[str]()], 0, False
    while at < len(text):
        if not (piece := _PIECE.match(text, at)):
            return None
        word, at = piece[1], piece.end()
        if redirected:  # bash itself dials for a name in /dev/tcp
            if not re.fullmatch(_FILE, word):
                return None
            redirected = False
        elif word in ("&&", "|", ";", "\n"):
            commands.append([])
        elif re.fullmatch("2?>>?", word):
            redirected = True
        elif _GLOB.match(word) and commands[-1][:1] not in (["curl"], ["wget"]):
            return None  # PRELUDE would keep it from expanding
        elif word != "2>&1":
            commands[-1] += shlex.split(word)
    return [command for command in commands if command]


def _urls(program: str, words: list[str]) -> list[str]:
    urls, rest = [], iter(words)
    for word in rest:
        values = [v for option, v in _OPTIONS[program].items() if re.fullmatch(option, word)]
        if not values and re.fullmatch(r"(https?://)?\w[\w-]*[.:/][^\s{}]*", word):
            urls.append(word)
        elif not values or (values[0] and not re.fullmatch(values[0], next(rest, ""))):
            return []
    return urls


def named_addresses(script: Script) -> list[str]:
    """Those that it gives to curl, wget or git, cut short where a variable follows the host."""
    words = (
        word
        for command in script.commands
        if command.program in DOWNLOADERS
        or (command.program == "git" and command.verbs in (["clone"], ["push"], ["pull"]))
        for word in command.arguments
    )
    found = (re.match(rf"https?://[^/?#{UNKNOWN}]+([/?#]|$)", word) for word in words)
    return [each[0] for each in found if each]


def only_npm_installs(text: str) -> bool:
    """Whether, after NPM_PRELUDE, it runs nothing that could send to the registry but npm."""
    if len(text) > _MAX_CHARACTERS or "npm" not in text:
        return False
    commands = _simple_commands(re.sub(r"@[~^]", "@", text.strip())) or []
    others = [words for words in commands if words[0] not in {*_FILTERS, "cd"}]
    return bool(others) and all(_NPM_INSTALL.fullmatch(" ".join(words)) for words in others)


def mixes_npm_install(script: Script) -> bool:
    """Whether it would be such an install but for its other steps."""
    texts = (command.text for command in script.commands if command.verbs[:1] != ["init"])
    return any(map(_NPM_INSTALL.fullmatch, texts))
