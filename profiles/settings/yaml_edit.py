"""Edits of one value in YAML text. It is spliced in, so that every other line stays as it was."""

import json
import re
from dataclasses import dataclass

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from profiles.base.errors import HermesError
from profiles.settings.keys import KeyPath
from profiles.settings.yaml_file import compose


@dataclass(frozen=True)
class FlowYaml:
    """YAML on one line, such as `[{name: a}]`, to be written as it is."""

    text: str


Value = str | list[str] | FlowYaml

# An alias has no node of its own: the parser gives the anchor's, with the anchor's marks.
_ALIAS = re.compile(r"\s*\*[^\s,\]}]+")


def with_value(text: str, path: KeyPath, value: Value, file: str) -> str:
    if text and not text.endswith("\n"):
        text += "\n"
    root = compose(text, lambda line: f"{file}, line {line}")
    if root is None:
        _refuse_gaps(path)
        return text + _block(path, value, 0)
    if not isinstance(root, MappingNode):
        raise HermesError(f"{file} should hold `key: value` lines. Correct it in an editor.")
    return _within(text, root, path, value)


def without_key(text: str, path: KeyPath, file: str) -> str | None:
    """The text without that key and its value, or None if it has no such key."""
    if not text.endswith("\n"):
        text += "\n"
    return _without(text, compose(text, lambda line: f"{file}, line {line}"), path)


def _without(text: str, parent: Node | None, path: KeyPath) -> str | None:
    if not isinstance(parent, MappingNode):
        return None
    for (key, _), (step, after, node) in zip(parent.value, _children(text, parent), strict=True):
        if step == path[0] and path[1:]:
            return _without(text, node, path[1:])
        if step == path[0]:
            start, alias = key.start_mark.index, _ALIAS.match(text, after)
            end = alias.end() if alias else max(after, _end(text, node))
            if _is_flow(parent):
                return text[:start] + re.sub(r"\A\s*,\s*", "", text[end:])
            return text[: start - key.start_mark.column] + text[text.index("\n", end) + 1 :]
    return None


def _within(text: str, parent: Node, path: KeyPath, value: Value) -> str:
    for step, after, node in _children(text, parent):
        if step == path[0]:
            return _change(text, parent, after, node, path[1:], value)
    if isinstance(path[0], int) != isinstance(parent, SequenceNode):
        raise HermesError("The file has a list in place of a section, or the reverse. Edit it.")
    _refuse_gaps(path, len(parent.value))
    if _is_flow(parent):
        end = _end(text, parent, inside=True)
        return text[:end] + (", " if parent.value else "") + _flow(path, value)[1:-1] + text[end:]
    end = text.index("\n", _end(text, parent)) + 1
    return text[:end] + _block(path, value, _indent(text, parent)) + text[end:]


def _change(text: str, parent: Node, after: int, node: Node, path: KeyPath, value: Value) -> str:
    """Set `path` under `node`, whose text follows the colon or dash that ends at `after`."""
    alias = _ALIAS.match(text, after)
    if not alias and not isinstance(node, ScalarNode):
        if path:
            return _within(text, node, path, value)
        if isinstance(node, SequenceNode) and not _is_flow(node) and isinstance(value, list):
            return _change_items(text, after, node, value)
    end = alias.end() if alias else max(after, _end(text, node))
    old = text[after:end].strip()
    if alias and path and not (isinstance(node, MappingNode) and len(path) == 1):
        raise HermesError(f"That key is under the alias {old}. Change it in an editor.")
    # What was there moves down a level: an alias to be merged, or a bare name.
    kept = "" if str(node.tag).endswith(":null") else f"{'<<' if alias else 'name'}: {old}"
    if not path or (kept and not alias and path == ("name",)):
        return f"{text[:after]} {_flow((), value)}".rstrip() + text[end:]
    _refuse_gaps(path)
    if _is_flow(parent):
        new = _flow(path, value)
        return f"{text[:after]} {f'{{{kept}, {new[1:]}' if kept else new}{text[end:]}"
    indent, line_end = _indent(text, parent) + 2, text.index("\n", end) + 1
    lines = (f"{' ' * indent}{kept}\n" if kept else "") + _block(path, value, indent)
    return text[:after] + text[end:line_end] + lines + text[line_end:]


def _change_items(text: str, after: int, node: Node, items: list[str]) -> str:
    """Rewrite a list of one item a line. An item that stays keeps its line and its comment."""
    start, end = text.index("\n", after) + 1, text.index("\n", _end(text, node)) + 1
    lines = text.split("\n")
    old = {
        item.value: lines[item.start_mark.line] + "\n"
        for _, dash, item in _children(text, node)
        if isinstance(item, ScalarNode) and "\n" not in text[dash : item.end_mark.index]
        if not _ALIAS.match(text, dash)
    }
    new = iter([old.get(item) or _block((0,), item, _indent(text, node)) for item in items])
    body = "".join(
        line if line.lstrip().startswith("#") or not line.strip() else next(new, "")
        for line in text[start:end].splitlines(keepends=True)
    )
    return text[:start] + body + "".join(new) + text[end:]


def _refuse_gaps(new: KeyPath, length: int = 0) -> None:
    """A list grows by one item at a time. `length` is that of the list that `new` starts in."""
    for depth, step in enumerate(new):
        if isinstance(step, int) and step != (free := 0 if depth else length):
            raise HermesError(f"The list has no item {step}; the next free one is {free}.")


def _children(text: str, parent: Node) -> list[tuple[str | int, int, Node]]:
    """Each child's key or index, where the text of its value may begin, and its node."""
    if isinstance(parent, MappingNode):
        return [(k.value, text.find(":", k.end_mark.index) + 1, node) for k, node in parent.value]
    opener = re.compile(r"[\[,]" if _is_flow(parent) else r"(?m)^ *-")
    position = parent.start_mark.index - (0 if _is_flow(parent) else parent.start_mark.column)
    children: list[tuple[str | int, int, Node]] = []
    for index, node in enumerate(parent.value):
        if found := opener.search(text, position):
            position = found.end()
        children.append((index, position, node))
        position = max(position, _end(text, node))
    return children


def _end(text: str, node: Node, *, inside: bool = False) -> int:
    """Where the node's own text stops. The parser's mark takes in the comments that follow."""
    if isinstance(node, ScalarNode) or (_is_flow(node) and not inside):
        written = text[node.start_mark.index : node.end_mark.index].rstrip()
        return int(node.start_mark.index + len(written)) if written else 0
    if not node.value:
        return int(node.end_mark.index - 1)
    _, after, last = _children(text, node)[-1]
    if alias := _ALIAS.match(text, after):
        return alias.end()
    return max(after, _end(text, last))


def _indent(text: str, parent: Node) -> int:
    if isinstance(parent, MappingNode):
        return int(parent.value[0][0].start_mark.column)
    dash = _children(text, parent)[0][1] - 1
    return dash - text.rfind("\n", 0, dash) - 1


def _is_flow(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _block(path: KeyPath, value: Value, indent: int) -> str:
    step, rest = path[0], path[1:]
    head = " " * indent + ("-" if isinstance(step, int) else f"{_scalar(step)}:")
    if not rest:
        return f"{head} {_flow((), value)}".rstrip() + "\n"
    below = _block(rest, value, indent + 2)
    return f"{head} {below.lstrip()}" if isinstance(step, int) else f"{head}\n{below}"


def _flow(path: KeyPath, value: Value) -> str:
    if path:
        inner = _flow(path[1:], value)
        return f"[{inner}]" if isinstance(path[0], int) else f"{{{_scalar(path[0])}: {inner}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    return value.text if isinstance(value, FlowYaml) else _scalar(value)


def _scalar(text: str) -> str:
    if re.fullmatch(r"(-?[\w/]|~/)[\w./:@+-]*(?<!:)", text, re.ASCII) and text.lower() != "null":
        return text
    return "".join(
        character if character.isprintable() else f"\\U{ord(character):08x}"
        for character in json.dumps(text, ensure_ascii=False)
    )
