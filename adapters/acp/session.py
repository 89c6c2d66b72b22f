"""One of an editor's sessions, which is one client of the home's socket."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import acp
from acp import schema

from adapters.acp import encode
from adapters.acp.encode import Update, UpdateEncoder
from adapters.control_socket import Json, SocketConnection
from adapters.terminal import events
from adapters.terminal.client import Arrival, Client, join, text_of
from agent.events import Drafted, Event
from profiles.base.errors import HermesError
from profiles.base.tasks import Start, background, cancel_on
from profiles.content import File

SETTLE_SECONDS = 0.1  # an editor drops updates for a session until it has taken in its id


class Session:
    """A relay between an editor's session and a conversation in the gateway."""

    def __init__(
        self,
        name: str,
        editor: acp.Client,
        connect: Callable[[], contextlib.AbstractAsyncContextManager[SocketConnection]],
        start: Start,
    ) -> None:
        self._name, self._editor, self._connect, self._start = name, editor, connect, start
        self._encoder = UpdateEncoder(Path())
        self._client: asyncio.Future[Client] | None = None  # None while it is not attached
        self._prompts: dict[str, asyncio.Future[Arrival]] = {}  # by the id of the message
        self._own_commands: dict[str, bool] = {}  # by message id: whether to show a failure
        self._questions: dict[str, asyncio.Event] = {}  # by call; set once it needs no answer
        self._replayed = ""  # the last answer, which the outbox may still deliver
        self._drafts: list[str] = []  # what has streamed during this prompt, reply by reply
        self._cancels = 0
        self.notice = ""  # shown with the next answer, when the editor is sure to be listening

    async def open(self, folder: Path, past: Sequence[Json]) -> None:
        self._encoder = encoder = UpdateEncoder(folder)
        for line in past:
            updates = (
                encoder.user_message(line["said"])
                if "said" in line
                else encoder.encode(events.decode(line))
            )
            await self._send(updates)
        await self._send(encoder.end_turn())
        self._replayed = past[-1].get("text", "") if past else ""
        self._start(self._offer_commands(await self._attached()))

    async def prompt(self, text: str, files: Sequence[File]) -> schema.StopReason:
        cancels = self._cancels
        client = await self._attached()
        if notice := self.notice:
            self.notice = ""
            await self._send(self._encoder.notice(notice))
        if self._cancels > cancels:
            return "cancelled"
        client.folder = str(self._encoder.folder)
        message_id = client.say(text, steers=False, files=files)
        self._prompts[message_id] = asyncio.get_running_loop().create_future()
        try:
            answer = await self._prompts[message_id]
        except asyncio.CancelledError:  # the editor has gone
            self._command(client, "/stop")
            raise
        finally:
            del self._prompts[message_id]
        if self._cancels > cancels:
            return "cancelled"
        if answer.purpose == "failure":
            raise HermesError(answer.text)
        return "end_turn"

    async def cancel(self) -> None:
        self._cancels += 1
        if self._prompts and self._client:
            self._command(await self._client, "/stop")

    async def _attached(self) -> Client:
        if self._client is None:
            self._client = asyncio.get_running_loop().create_future()
            self._start(self._listen(self._client))
        return await asyncio.shield(self._client)

    async def _listen(self, attached: asyncio.Future[Client]) -> None:
        """Until the gateway stops. The next prompt then attaches again."""
        try:
            async with self._connect() as connection, background() as start:
                client = await join(connection)
                client.on_event = self._follow
                attached.set_result(client)
                while True:
                    if isinstance(arrival := await client.next(), Arrival):
                        await self._receive(client, arrival, start)
        except HermesError as error:
            self._client = None
            waiting: list[asyncio.Future[Any]] = [attached, *self._prompts.values()]
            with contextlib.suppress(ConnectionError):
                await self._end_turn()
            for each in waiting:
                if not each.done():
                    each.set_exception(error)
        except ConnectionError:
            return  # the editor has gone, and what it was not shown stays in the outbox

    async def _follow(self, event: Event) -> None:
        self._replayed = ""
        # A cluster's events can come after the answer, which they would then repeat.
        if not all(prompt.done() for prompt in self._prompts.values()):
            if isinstance(event, Drafted):
                if self._drafts and event.text.startswith(self._drafts[-1]):
                    self._drafts.pop()
                self._drafts.append(event.text)
            await self._send(self._encoder.encode(event))

    async def _receive(self, client: Client, arrival: Arrival, start: Start) -> None:
        ends_turn = arrival.purpose != "notice"
        prompt = self._prompts.get(arrival.reply_to) if ends_turn else None
        if encode.is_question(arrival):
            call = encode.subject_of(arrival, [call for _, call in self._encoder.running])
            settled = self._questions[call.tool_call_id] = asyncio.Event()
            start(cancel_on(settled.wait(), self._ask(client, arrival, call)))
        elif arrival.reply_to in self._own_commands:
            if self._own_commands.pop(arrival.reply_to) and arrival.purpose == "failure":
                await self._send(self._encoder.notice(arrival.text))
        elif prompt:
            if arrival.purpose == "answer":
                await self._send(self._encoder.encode(Drafted(await text_of(arrival))))
            await self._end_turn()
            if not prompt.done():
                prompt.set_result(arrival)
        elif not ends_turn:
            await self._send(self._encoder.notice(await text_of(arrival)))
        elif not self._has_shown(arrival.text):
            # Of a turn that outlasted its prompt. The blank lines set it off from the next.
            await self._send(self._encoder.encode(Drafted(f"{await text_of(arrival)}\n\n")))
            await self._end_turn()
        client.confirm(arrival.key)

    def _has_shown(self, answer: str) -> bool:
        """An earlier turn's answer can come after it was replayed, or after the next has begun."""
        replayed = bool(self._replayed) and answer.startswith(self._replayed)
        return replayed or answer in self._drafts[:-1]

    async def _ask(self, client: Client, question: Arrival, call: schema.ToolCallUpdate) -> None:
        options = encode.options_of(question)
        chosen = None
        with contextlib.suppress(acp.RequestError, ValueError):  # an editor that cannot ask denies
            reply = await self._editor.request_permission(
                session_id=self._name, tool_call=call, options=options
            )
            chosen = getattr(reply.outcome, "option_id", None)
        if chosen and chosen in (option.option_id for option in options):
            self._command(client, chosen, may_fail=False)
        else:
            self._command(client, options[-1].option_id)

    def _command(self, client: Client, text: str, *, may_fail: bool = True) -> None:
        self._own_commands[client.say(text, steers=False)] = not may_fail

    async def _end_turn(self) -> None:
        self._drafts.clear()
        await self._send(self._encoder.end_turn())
        while self._questions:
            self._questions.popitem()[1].set()

    async def _offer_commands(self, client: Client) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        commands = [
            schema.AvailableCommand(name=name, description=summary)
            for name, summary in client.commands.items()
        ]
        with contextlib.suppress(ConnectionError):
            await self._send([schema.AvailableCommandsUpdate(available_commands=commands)])

    async def _send(self, updates: Sequence[Update]) -> None:
        for update in updates:
            if isinstance(update, schema.ToolCallProgress) and (
                question := self._questions.pop(update.tool_call_id, None)
            ):
                question.set()  # it has been answered elsewhere, or has expired
            await self._editor.session_update(session_id=self._name, update=update)
