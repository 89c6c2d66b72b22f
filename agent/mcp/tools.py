"""A server's tools as the registry's own, and its results as text for the model."""

import hashlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from agent.mcp.offers import Blob, McpTool
from agent.mcp.supervisor import ServerSupervisor
from agent.media.attachments import AttachmentReader
from agent.registry import ToolRegistry
from agent.tool import Action, Effect, Output, RawArguments, Tool, ToolContext
from profiles.base.errors import HermesError
from profiles.settings.mcp import McpServer, matches, tool_prefix

MAX_NAME = 64  # what providers take
MAX_DESCRIPTION = 2000
MAX_CHARACTERS = 20_000


def tool_name(server: str, tool: str, taken: Collection[str] = ()) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]", "_", tool).lower()
    if len(name := tool_prefix(server) + words) <= MAX_NAME and name not in taken:
        return name
    mark = hashlib.sha256(f"{server}/{tool}".encode(errors="replace")).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9]}_{mark}"


def action_of(server: McpServer, tool: str) -> Action:
    if matches(tool, server.read_only):
        return Action(Effect.READ, external=True)
    # For all we know it sends mail, which a page that the model has read must not bring about.
    lasting = not matches(tool, server.unasked)
    return Action(Effect.IRREVERSIBLE, "mcp", lasting=lasting, external=True)


@dataclass
class ServerTools:
    """They stay registered while the server is down, so that a call is told why it failed."""

    server: ServerSupervisor
    registry: ToolRegistry
    attachment_reader: AttachmentReader
    redact: Callable[[str], str]
    names: list[str] = field(default_factory=list)

    def replace(self, offers: list[McpTool]) -> None:
        settings = self.server.settings
        self.registry.remove(*self.names)
        self.names, taken = [], set(self.registry.names)
        for offer in sorted(offers, key=lambda each: each.name):
            name = tool_name(self.server.name, offer.name, taken)
            tool = Tool(
                name=name,
                description=offer.description[:MAX_DESCRIPTION],
                arguments=RawArguments,
                parameters={key: each for key, each in offer.schema.items() if key != "$schema"},
                handler=partial(self._call, offer.name),
                action=action_of(settings, offer.name),
                serves=settings.serves,
                rare=True,
            )
            self.registry.add(tool)
            self.names.append(name)
            taken.add(name)

    async def _call(self, tool: str, arguments: RawArguments, context: ToolContext) -> Output:
        result = await self.server.call(tool, arguments.model_dump())
        texts = [
            part if isinstance(part, str) else await self._keep(part, context)
            for part in result.parts
        ]
        # Redacted before it is cut or saved. Some stores and providers refuse a NUL.
        text = self.redact("\n\n".join(texts).replace("\0", "\ufffd"))
        if len(text) > MAX_CHARACTERS:
            whole = Blob(f"{tool}.txt", "text/plain", text.encode(errors="replace"))
            kept = await self._keep(whole, context)
            text = f"{text[:MAX_CHARACTERS]}\n[Cut short. The whole of it:] {kept}"
        return Output(
            text, failed=result.failed, untrusted=True, fetched="" if result.failed else text
        )

    async def _keep(self, blob: Blob, context: ToolContext) -> str:
        """Among the received files, which are untrusted when they are read."""
        try:
            path = await self.attachment_reader.keep(
                context.profile, context.identity.person, blob.name, blob.data
            )
        except HermesError as error:
            return f"[A file could not be saved. {error}]"
        return f"[{blob.media_type or 'A file'} of {len(blob.data):,} bytes, saved as {path}]"
