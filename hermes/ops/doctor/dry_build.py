"""A trial build of the app, for faults in the settings that show only with the features."""

import tempfile
from pathlib import Path

from agent.registry import ToolRegistry
from hermes.runtime.app import Extensions
from hermes.runtime.build import build_app, load_plugins
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.settings.schema import Settings
from profiles.settings.sections import ClusterSettings


async def dry_build(home: Home, settings: Settings) -> ToolRegistry:
    """The tools that a start would have, or else its error.

    It uses an empty home, opens no connection and starts nothing.
    """
    settings = await load_plugins(extensions := Extensions(), home, settings)
    loaded = settings.extensions.model_copy(update={"plugins": ()})
    alone = settings.model_copy(update={"extensions": loaded, "cluster": ClusterSettings()})
    with tempfile.TemporaryDirectory() as folder:
        async with build_app(Home(Path(folder)), alone, Clock(), extensions=extensions) as app:
            return app.tools
