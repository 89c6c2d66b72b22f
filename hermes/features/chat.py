"""The everyday commands, the tools that speak in the chat, and the socket's questions."""

from adapters.control_socket import Json, Wire
from agent.history.erasure import keep_flushing
from agent.tools.chat import CLARIFY, send_file_tool
from agent.tools.discovery import find_tools_tool
from gateway import health
from gateway.commands.basics import Basics
from gateway.commands.sessions import Sessions
from hermes.runtime.app import Core
from profiles.store.database import StoreError


async def install(core: Core) -> None:
    household, links = core.household, core.runner.links
    core.commands.add(*Basics(household, core.commands, core.gate, links).commands())
    core.commands.add(*Sessions(household).commands())
    core.chores.append(lambda: keep_flushing(household.db))
    limits = {name: link.platform.capabilities.max_upload_bytes for name, link in links.items()}
    core.tools.add(CLARIFY, send_file_tool(household, limits), find_tools_tool(core.tools))

    async def status(wire: Wire, _: Json) -> None:
        try:
            wire.send(**await health.report(household, links))
        except StoreError as error:
            wire.send(error=household.redact(str(error)))

    async def signal(wire: Wire, request: Json) -> None:
        for topic in request["topics"]:
            household.db.signals.send(topic)
        wire.send(platforms=list(links))

    core.socket_handlers |= {"status": status, "signal": signal}
