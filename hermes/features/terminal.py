from adapters.terminal.platform import Terminal
from hermes.core import Core


async def install(core: Core) -> None:
    for link in core.runner.links.values():
        if isinstance(link.platform, Terminal):
            link.platform.db = core.household.db
