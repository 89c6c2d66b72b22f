"""The tools that work in a profile's workspace, its earlier versions, and what people send."""

import asyncio
import logging
from functools import partial

from agent.safety.file_changes import FileChanges
from agent.tools.files import file_tools
from agent.tools.terminal import terminal_tool
from agent.tools.versions import version_tools
from gateway.disk_monitor import tell_of_stopped_command
from gateway.retention import FIRST_AFTER_SECONDS
from hermes.features.workspace.commands import files_command
from hermes.runtime.app import Core
from profiles.base.threads import in_thread
from profiles.lifecycle import operations
from profiles.profile import Profile
from profiles.versions.store import DAY, StoreUnusable
from profiles.versions.tracker import Versions

log = logging.getLogger(__name__)


async def install(core: Core) -> None:
    limit, clock = core.max_workspace_bytes, core.household.clock
    core.sandbox.on_disk_filled = partial(tell_of_stopped_command, core.household)
    await core.resources.enter_async_context(core.sandbox)
    core.resources.push_async_callback(core.intake.close)
    core.tools.add(terminal_tool(core.sandbox), *file_tools(limit), *version_tools(limit, clock))
    core.toolbox.wrap(FileChanges(core.household, limit))
    core.commands.add(files_command(limit, clock))
    core.chores.append(partial(_expire_versions_daily, core))


async def _expire_versions_daily(core: Core) -> None:
    home, clock = core.household.home, core.household.clock
    await clock.sleep(FIRST_AFTER_SECONDS)
    while True:
        for name in await asyncio.to_thread(operations.names, home):
            versions = Versions(Profile(name, home), core.max_workspace_bytes, clock)
            try:
                await in_thread(".expiry", versions.expire)
            except StoreUnusable as error:
                log.warning("In the profile %s: %s", name, error)
        await clock.sleep(DAY)
