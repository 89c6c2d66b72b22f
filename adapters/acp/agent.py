"""The protocol's requests. Each session is a conversation of the gateway's."""

import asyncio
import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import acp
from acp import schema

from adapters.acp.decode import Block, read_prompt
from adapters.acp.session import Session
from adapters.control_socket import Json, SocketConnection
from profiles.base.errors import HermesError
from profiles.base.tasks import Start

# Given the operation and its fields, as `control_socket.attach` is.
Connect = Callable[..., contextlib.AbstractAsyncContextManager[SocketConnection]]

INTERNAL_ERROR = -32603


class EditorAgent:
    """The agent that an editor talks to: a handler for each request of the protocol."""

    def __init__(self, profile: str, connect: Connect, start: Start) -> None:
        self._profile, self._connect, self._start = profile, connect, start
        self._sessions: dict[str, Session] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(
                name="hermes-gateway", title="Hermes Gateway", version=version("hermes-gateway")
            ),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities()
                ),
            ),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, **more: Any) -> schema.NewSessionResponse:
        session_id = f"editor-{uuid.uuid4().hex[:12]}"
        await self.load_session(cwd, session_id, **more)
        return schema.NewSessionResponse(session_id=session_id)

    async def load_session(
        self, cwd: str, session_id: str, **more: Any
    ) -> schema.LoadSessionResponse:
        with _as_request_error():
            folder = await asyncio.to_thread(_real_folder, cwd)
            opened = await self._ask(folder=str(folder), id=session_id)
            if session_id not in self._sessions:
                attach = functools.partial(
                    self._connect, "chat", chat=self._profile, thread=opened["thread"], follows=True
                )
                self._sessions[session_id] = Session(session_id, self._editor, attach, self._start)
            await self._sessions[session_id].open(folder, opened["past"])
        if names := ", ".join(server.name for server in more.get("mcp_servers") or ()):
            self._sessions[session_id].notice = (
                f"The editor's MCP servers ({names}) are not used. "
                "Add those that you want with `hermes mcp add`."
            )
        return schema.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_error():
            listed = await self._ask(folder="")
        sessions = [
            schema.SessionInfo(
                session_id=each["id"],
                cwd=cwd or listed["workspace"],  # any conversation can go on in any folder
                title=each["title"],
                updated_at=datetime.fromtimestamp(each["at"], UTC).isoformat(),
            )
            for each in listed["sessions"]
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        if (session := self._sessions.get(session_id)) is None:
            raise acp.RequestError.resource_not_found(session_id)
        with _as_request_error():
            return schema.PromptResponse(stop_reason=await session.prompt(*read_prompt(prompt)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            await session.cancel()

    async def _ask(self, **fields: str) -> Json:
        async with self._connect("editor", profile=self._profile, **fields) as connection:
            answer = await connection.receive() or {
                "error": "The gateway does not answer. Restart it."
            }
        if "error" in answer:
            raise HermesError(answer["error"])
        return answer


def _real_folder(cwd: str) -> Path:
    if not (Path(cwd).is_absolute() and os.path.isdir(cwd)):  # noqa: PTH112 - Path's can raise
        raise HermesError(f"{cwd!r} is not the full path of a folder. Open one in the editor.")
    return Path(cwd).resolve()


@contextlib.contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except HermesError as error:
        raise acp.RequestError(INTERNAL_ERROR, str(error)) from None
