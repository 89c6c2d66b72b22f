"""All that plugins and the program have added, in the form in which the core takes it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent.providers.resolve import OpenProvider
from agent.tool import Tool
from gateway.commands.registry import Command
from profiles.home import Home
from profiles.settings.extensions import AddedPlatform
from profiles.settings.schema import Settings

if TYPE_CHECKING:
    from agent.hooks.dispatch import Hook
    from agent.hooks.user_code import UserCodeRunner
    from hermes.api.platform import PluginPlatform


@dataclass
class Extensions:
    user_code: "UserCodeRunner | None" = None
    runs_platforms: bool = False  # those of plugins, which only a gateway does
    # Each with the name of its plugin, which is empty for the program's own.
    abilities: list[tuple[str, Tool[Any] | Command]] = field(default_factory=list)
    hooks: "list[Hook]" = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)
    providers: dict[str, OpenProvider] = field(default_factory=dict)
    bridges: "list[PluginPlatform]" = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    async def load_plugins(self, home: Home, settings: Settings) -> Settings:
        """Return the settings with a section for each platform that has been added."""
        if not settings.extensions.plugins:
            return settings
        from hermes.api.plugin_loader import add_plugins

        names = await asyncio.to_thread(add_plugins, self, home, settings.extensions)
        return _declaring(names, settings)


def _declaring(platforms: Iterable[str], settings: Settings) -> Settings:
    sections = dict.fromkeys(platforms, AddedPlatform()) | settings.extensions.platforms
    extensions = settings.extensions.model_copy(update={"platforms": sections})
    return settings.model_copy(update={"extensions": extensions})
