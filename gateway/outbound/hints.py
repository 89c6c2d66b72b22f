"""The commands that the bot's own texts name, in the form that a platform accepts."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from adapters.base import Outgoing, Part
from agent.records import MARK

_NAME = r"/(?P<name>[a-z0-9_]+)(?![\w/=-]|[.:?][\w/])"  # and not the start of a path
_NAME_AT_START = re.compile(_NAME)
_CODE_OR_NAME = re.compile(
    r"^(?P<fence>`{3,}).*?(?:^(?P=fence)$|\Z)"
    r"|(?<!`)(?P<ticks>`++)(?P<span>[^\n]+?)(?<!`)(?P=ticks)(?!`)"
    r"|“[^“”\n]*”"
    rf"|(?<![^\s(]){_NAME}",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class CommandHints:
    """The writer of `/new` as `!new`, for a platform that keeps the slash for itself."""

    prefix: str
    names: Container[str]

    def applied(self, outgoing: Outgoing, *, as_written: bool) -> Outgoing:
        """A message that is not rendered yet, with its text and its buttons' labels rewritten."""
        if self.prefix == "/":
            return outgoing
        rewrite = self.in_written_text if as_written else self.in_notice
        buttons = tuple(replace(each, label=rewrite(each.label)) for each in outgoing.buttons)
        return replace(outgoing, part=Part(rewrite(outgoing.part.text)), buttons=buttons)

    def in_notice(self, text: str) -> str:
        """Code and “quotations” stay as they are, but for a span that begins with a command."""
        return text if self.prefix == "/" else _CODE_OR_NAME.sub(self._rewritten, text)

    def in_written_text(self, text: str) -> str:
        """Of a person's or the model's text, only the mark that the bot may have added."""
        if not text.endswith(MARK):
            return text
        return text.removesuffix(MARK) + self.in_notice(MARK)

    def _rewritten(self, found: re.Match[str]) -> str:
        named = _NAME_AT_START.match(found["span"]) if found["span"] else found
        is_command = named is not None and named["name"] in self.names
        return found[0].replace("/", self.prefix, 1) if is_command else found[0]
