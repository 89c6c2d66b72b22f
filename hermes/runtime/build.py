"""Building the whole product from the settings."""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from adapters.base import Platform
from adapters.terminal.platform import Terminal
from agent.providers.resolve import open_model
from hermes.console import feature as console
from hermes.features import budgets, chat, checkup, context, editors, guard, operating, people, web
from hermes.features.audiences import feature as audiences
from hermes.features.cron import feature as cron
from hermes.features.hooks import feature as hooks
from hermes.features.learning import feature as learning
from hermes.features.mcp import feature as mcp
from hermes.features.memory import feature as memory
from hermes.features.plugins import feature as plugins
from hermes.features.search import feature as search
from hermes.features.skills import feature as skills
from hermes.features.trajectories import feature as trajectories
from hermes.features.work import feature as work
from hermes.features.workspace import feature as workspace
from hermes.runtime.app import App
from hermes.runtime.extensions import Extensions
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.context import open_home
from profiles.home import Home
from profiles.settings.schema import Settings

# The other features come first, by name. So a name that is taken is a plugin's fault, and hooks
# wrap the guard, which then judges a call as they have changed it.
FEATURES = (
    audiences,
    budgets,
    chat,
    checkup,
    console,
    context,
    cron,
    editors,
    guard,
    learning,
    mcp,
    memory,
    operating,
    people,
    search,
    skills,
    trajectories,
    web,
    work,
    workspace,
    plugins,
    hooks,
)

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def build_app(
    home: Home,
    settings: Settings,
    clock: Clock,
    platforms: Sequence[Platform] = (),
    extensions: Extensions | None = None,
) -> AsyncIterator[App]:
    """The core with every feature and plugin installed, and nothing started."""
    extensions = extensions or Extensions()
    settings = await extensions.load_plugins(home, settings)
    async with (
        open_model(settings, clock, extensions.providers) as models,
        open_home(home, settings, clock) as ctx,
    ):
        terminal = Terminal(ctx.db, clock)
        app = App(ctx, models, [terminal, *platforms, *extensions.bridges], extensions)
        app.socket_handlers["chat"] = terminal.attend
        async with app.resources:
            for feature in FEATURES:
                await feature.install(app)
            _check_grants(app)
            yield app


def _check_grants(app: App) -> None:
    grants = app.ctx.settings.grants
    try:
        grants.check(app.tools.names, app.commands.summaries, tuple(app.tools.expected))
    except HermesError as error:
        if not app.extensions.problems:
            raise
        log.warning("%s It may be a skipped plugin's.", error)
