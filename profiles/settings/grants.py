"""Grants: what members, and so groups, may use. Owners may use everything."""

import difflib
import functools
from collections.abc import Collection
from fnmatch import fnmatchcase

from profiles.base.errors import HermesError
from profiles.settings.fields import CommaList, Section

# Without these, a member could not end or answer what they have begun.
ESSENTIAL_COMMANDS = ("start", "help", "stop", "approve", "deny", "claim", "decline", "accept")


class Grants(Section):
    """The tools and commands that members get."""

    tools: CommaList[str] = ("*",)
    """The tools that members get, as names or patterns such as `web_*`."""
    commands: CommaList[str] = ("*",)
    """The commands that members get."""
    withheld_tools: CommaList[str] = ()
    """Tools that members do not get, even if `tools` matches them."""
    withheld_commands: CommaList[str] = ()
    """Commands that members do not get, even if `commands` matches them."""

    def gives_tool(self, name: str) -> bool:
        return _matches(name, self.tools) and not _matches(name, self.withheld_tools)

    def gives_command(self, name: str) -> bool:
        return name in ESSENTIAL_COMMANDS or (
            _matches(name, self.commands) and not _matches(name, self.withheld_commands)
        )

    def check(
        self, tools: Collection[str], commands: Collection[str], prefixes: tuple[str, ...] = ()
    ) -> None:
        """Refuse a name that matches nothing: misspelt, it would withhold nothing.

        Of tools that come later, only the `prefixes` of their names are known.
        """
        for key, patterns in self:
            known = [*tools, *prefixes] if key.endswith("tools") else commands
            for pattern in (each for each in patterns if not each.startswith(prefixes)):
                if not any(_matches(name, (pattern,)) for name in known):
                    (nearest,) = difflib.get_close_matches(pattern, known, n=1, cutoff=0)
                    raise HermesError(
                        f"grants.{key} names {pattern!r}, which does not exist. "
                        f"Did you mean {nearest}?"
                    )


@functools.lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern.removeprefix("/")) for pattern in patterns)
