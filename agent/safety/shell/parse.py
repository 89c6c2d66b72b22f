"""The parser that turns shell text into the commands that it would run."""

import posixpath
import re
from collections.abc import Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agent.safety.shell.script import UNKNOWN, Script, ShellCommand, located
from agent.safety.shell.wrappers import INTERPRETER, wrapped

_MAX_NESTING = 12
_MAX_PATH = 4096
_PLACES = {"HOME": "~", "PWD": ".", "TMPDIR": "/tmp"}
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_BACKTICKS = re.compile(r"(?<!\\)`([^`]*)`")


def parse(text: str) -> Script:
    reader = _ShellReader()
    try:
        reader.read(text, 0)
    except RecursionError:
        reader.script.uncertain = reader.script.too_deep = True
    return reader.script


class _ShellReader:
    def __init__(self) -> None:
        self.script = Script()
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._folder = "."
        self._stdin: str | None = None

    def read(self, text: str, depth: int) -> None:
        source = text.replace(UNKNOWN, "${_}").encode(errors="replace")
        root = self._parser.parse(source).root_node
        self.script.uncertain |= root.has_error or UNKNOWN in text
        self.script.runs_unseen |= text.strip() == UNKNOWN
        self._visit(root, depth)

    def _visit(self, node: Node, depth: int, redirects: Sequence[Node] = ()) -> None:
        """`redirects` were parsed as a whole list's, and belong to its last command."""
        folder, children = self._folder, node.named_children
        redirected = children[-1] if children and node.type in ("list", "pipeline") else None
        match node.type:
            case "redirected_statement":
                redirected = node.child_by_field_name("body")
                redirects = [child for child in children if child.type.endswith("_redirect")]
            case "command":
                redirects = [*node.children_by_field_name("redirect"), *redirects]
                self._run(_words(node, redirects), _stdin(redirects, self._stdin), depth)
            case "file_redirect" if ">" in _text(node):
                targets = node.children_by_field_name("destination")[:1]
                self.script.written += [located(folder, _word(target)) for target in targets]
            case "heredoc_redirect" if not _is_quoted(node):
                self._read_backticks(_body(node), depth)
            case "command_substitution" if "\\`" in _text(node):
                self.script.uncertain = True  # the grammar does not nest backticks
            case "function_definition":
                name = re.escape(_text(children[0]))
                self.script.fork_bomb |= bool(re.search(rf"{name}\s*\|\s*{name}\s*&", _text(node)))
        stdin = self._stdin
        for child in children:
            if node.type == "pipeline" and child.start_byte > node.start_byte:
                self._stdin = UNKNOWN
            self._visit(child, depth, redirects if child == redirected else ())
        self._stdin = stdin
        if node.type in _SUBSHELLS:
            self._folder = folder

    def _read_backticks(self, body: str, depth: int) -> None:
        # The grammar misses these in a here-document.
        for inner in _BACKTICKS.findall(body):
            self.script.uncertain = True
            self.read(inner, depth + 1)

    def _run(self, words: Sequence[str], stdin: str | None, depth: int) -> None:
        if not words:
            return
        if depth > _MAX_NESTING:
            raise RecursionError
        program = posixpath.basename(words[0]).lower()  # some disks ignore case
        command = ShellCommand(program, tuple(words[1:]), self._folder, stdin)
        self.script.commands.append(command)
        if UNKNOWN in words[0] or re.search(r"[*?]|.]", program):
            self.script.uncertain = True
            return
        if program in ("cd", "pushd"):
            self._folder = located(self._folder, next(iter(command.operands), "~"))[:_MAX_PATH]
        if INTERPRETER.fullmatch(program) and stdin == UNKNOWN and not command.operands:
            self.script.uncertain = self.script.runs_unseen = True
        outer = self._folder, self._stdin
        self._stdin = UNKNOWN if stdin == UNKNOWN else None
        for inner in wrapped(command):
            if isinstance(inner, str):
                if inner == stdin:
                    self._stdin = None  # the shell has read it as its script
                self.read(inner, depth + 1)
            else:
                self._run(inner, stdin, depth + 1)
        self._folder, self._stdin = outer


def _words(command: Node, redirects: Sequence[Node]) -> list[str]:
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    for redirect in redirects:  # the grammar gives a redirection the words that follow it
        nodes += redirect.children_by_field_name("destination")[1:]
        nodes += redirect.children_by_field_name("argument")
    words: list[str] = []
    source, start, end = command.text or b"", command.start_byte, -1
    for node in nodes:
        # It also takes a line continuation inside a word for a space.
        gap = source[end - start : node.start_byte - start]
        if words and node.end_byte <= command.end_byte and not gap.replace(b"\\\n", b""):
            words[-1] += _word(node)
        else:
            words.append(_word(node))
        end = node.end_byte
    return words


def _stdin(redirects: Sequence[Node], inherited: str | None) -> str | None:
    for redirect in redirects:
        if redirect.type == "heredoc_redirect":
            return _body(redirect)
        if redirect.type == "herestring_redirect":
            return "".join(map(_word, redirect.named_children))
        if _text(redirect).startswith("<") and "<(" in _text(redirect):
            return UNKNOWN
    return inherited


def _word(node: Node) -> str:
    text = _text(node)
    match node.type:
        case "word" | "number":
            return re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return _unescaped(text[2:-1])
        case "string":
            return _double_quoted(node)
        case "command_name" | "concatenation" | "translated_string":
            word = "".join(map(_word, node.named_children))
            braces = any(_text(child) == "{" for child in node.children)
            return word + UNKNOWN * (braces and ("," in word or ".." in word))
        case "simple_expansion" | "expansion":
            return _PLACES.get(text.strip("${}"), UNKNOWN)
    return UNKNOWN if node.is_named else text


def _double_quoted(node: Node) -> str:
    source, pieces, at = node.text or b"", [], 1
    for child in node.named_children:
        if child.type != "string_content":
            # An expansion's node can begin with the white space before it.
            space = len(_text(child)) - len(_text(child).lstrip())
            pieces += [source[at : child.start_byte - node.start_byte + space]]
            pieces += [_PLACES.get(_text(child).strip(" ${}"), UNKNOWN).encode()]
            at = child.end_byte - node.start_byte
    text = b"".join([*pieces, source[at:-1]]).decode(errors="replace")
    return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text)


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[1] or escape[2]:
            return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
        return {"n": "\n", "t": "\t", "\\": "\\", "'": "'"}.get(escape[3], UNKNOWN)

    return re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", character, text)


def _is_quoted(heredoc: Node) -> bool:
    starts = (_text(child) for child in heredoc.children if child.type == "heredoc_start")
    return bool(re.search(r"""['"\\]""", "".join(starts)))


def _body(heredoc: Node) -> str:
    return "".join(_text(child) for child in heredoc.children if child.type == "heredoc_body")


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
