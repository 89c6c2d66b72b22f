"""The adapter that makes a `BasePlatform` one of the gateway's platforms."""

import asyncio
import contextlib
import functools
import inspect
import logging
import math
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from adapters import base
from adapters.base import REPEAT_MARK, Acknowledged, Outgoing, Part, SendOutcome
from agent.agent import INTERNAL_ERROR
from agent.hooks.user_code import UserCodeRunner, running_loop
from gateway.process_role import ProcessRole
from hermes.api.overrides import AttributeOverride
from hermes.api.platform_handle import PlatformHandle
from hermes.platforms import BasePlatform
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.people.identity import Address
from profiles.profile import PROFILES_TOPIC
from profiles.settings.extensions import escaped_id
from profiles.store.outbox import OutboxMessage

if TYPE_CHECKING:
    from hermes.runtime.app import App

SEND_SECONDS = 30
CLOSE_SECONDS = 5
NOT_RUNNING = "The platform {} is not running. Use it within `with agent:`, or `agent.serve()`."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _SenderAgent:
    """The `self.agent` of an `on_message`: the agent, with the sender's profile and rights."""

    handle: PlatformHandle
    message: base.Message

    def run(self, text: str) -> str:
        return self.handle.block(lambda adapter: adapter.ask(self.message, text))

    async def arun(self, text: str) -> str:
        return await self.handle.wait(lambda adapter: adapter.ask(self.message, text))


def _send_reply(
    handle: PlatformHandle, send_reply: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A plain `on_message` cannot await an async `send_reply`, and its reply would be lost."""
    work = functools.partial(send_reply, *args, **kwargs)
    if running_loop():
        return work()
    return handle.block(lambda _: handle.user_code.call(work, in_turn=False))


class PluginPlatform(base.Platform):
    """The adapter for a plugin's or a program's `BasePlatform`."""

    capabilities = base.Capabilities(
        hint="You are in a chat that carries text alone, and no files.",
        sends_per_second=1000,
        chat_sends_per_second=1000,
        group_sends_per_second=1000,
        max_upload_bytes=0,
        max_download_bytes=0,
        stall_seconds=math.inf,
        max_answer_length=None,
    )

    def __init__(
        self, user_code: UserCodeRunner, name: str, platform: BasePlatform, app: "App"
    ) -> None:
        self.name, self._user_code, self._platform, self._app = name, user_code, platform, app
        self._listens = app.role is not ProcessRole.ALONE
        self._closed = False
        self._answers: dict[str, asyncio.Future[str]] = {}  # awaited by `on_message`
        self._handlers: set[asyncio.Task[None]] = set()
        self._sender_locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def listen(self, host: base.Host) -> None:
        host.alive()
        if self._listens:
            self._platform._hermes_handle = self._make_handle()
            await self._user_code.call(self._platform.listen, in_turn=False)
        await asyncio.Event().wait()

    async def receive(self, message: object) -> None:
        if type(self._platform).on_message is BasePlatform.on_message:
            return await self.add_to_inbox(message)
        self._handlers.add(
            task := asyncio.create_task(self._handle_in_order(message, self._decode(message)))
        )
        task.add_done_callback(self._handlers.discard)
        return None

    async def add_to_inbox(self, message: object) -> None:
        await self._app.runner.supervisors[self.name].receive([self._decode(message)])

    async def run_on_message(self, message: object) -> Any:
        """Run the platform's own `on_message`, if the sender has access."""
        inbound, runner = self._decode(message), self._app.runner
        if not await self._has_access(inbound):
            async with self._app.ctx.db.transaction() as tx:
                await runner.pairing.answer(tx, inbound)
            await runner.supervisors[self.name].courier.dispatcher.wait_until_idle(CLOSE_SECONDS)
            return None
        handle, send_reply = self._make_handle(), self._platform.send_reply
        changed: dict[str, object] = {"agent": _SenderAgent(handle, inbound)}
        if inspect.iscoroutinefunction(send_reply):
            changed["send_reply"] = functools.partial(_send_reply, handle, send_reply)
        view: Any = AttributeOverride(self._platform, **changed)
        return await self._user_code.call(
            functools.partial(view.on_message, message), in_turn=False
        )

    async def ask(self, about: base.Message, text: str) -> str:
        """Go through the inbox like any message, but take the answer out of the outbox here."""
        key = uuid.uuid4().hex
        answer = self._answers[key] = asyncio.Future[str]()
        try:
            message = replace(about, key=key, id=key, text=text, steers=False)
            await self._app.runner.supervisors[self.name].receive([message])
            await cancel_on(self._until_revoked(about), asyncio.wait([answer]))
        finally:
            del self._answers[key]
        if not answer.done():
            raise HermesError(f"{about.address} no longer has access.")
        return answer.result()

    async def settle(self, seconds: float) -> None:
        if self._handlers:
            await asyncio.wait(self._handlers, timeout=seconds)

    def render(self, markdown: str) -> list[Part]:
        return [Part(markdown)]

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        if outgoing.file:
            return base.Rejected("this platform carries text alone")
        answer = self._answers.get(outgoing.reply_to)
        if answer and not answer.done() and outgoing.purpose != "notice":
            answer.set_result(outgoing.part.text)
            return Acknowledged(outgoing.key)
        text = outgoing.part.text + (REPEAT_MARK if outgoing.possible_repeat else "")
        work = functools.partial(self._platform.send_reply, unquote(outgoing.address.chat), text)
        try:
            await asyncio.wait_for(self._user_code.call(work), SEND_SECONDS)
        except ConnectionRefusedError as error:
            return base.RetryLater(str(error))
        except Exception as error:  # noqa: BLE001 - the outcome is unknown
            log.warning("%s could not send: %s", self.name, self._app.ctx.redact(repr(error)))
            return base.Unknown(repr(error))
        return Acknowledged(outgoing.key)

    async def direct_chat(self, user: str) -> str:
        return user

    async def is_up(self) -> bool:
        return True

    async def close(self) -> None:
        self._closed = True
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(HermesError("The gateway stopped before it could answer."))
        await self.settle(CLOSE_SECONDS)
        for task in self._handlers:
            task.cancel()
        if self._listens:
            try:
                await asyncio.wait_for(self._user_code.call(self._platform.close), CLOSE_SECONDS)
            except Exception:  # the other platforms must close too
                log.exception("Closing %s failed", self.name)

    async def _handle_in_order(self, message: object, inbound: base.Message) -> None:
        command = self._app.commands.named_in(inbound.text)
        # A sender's messages wait for each other, but a turn may be waiting for /approve.
        lock = self._sender_locks.setdefault(inbound.sender.id, asyncio.Lock())
        try:
            async with contextlib.nullcontext() if command and command.urgent else lock:
                await self.run_on_message(message)
        except Exception:  # one failed message must not affect the next
            log.exception("%s failed to handle a message", self.name)
            if not self._closed and await self._has_access(inbound):
                async with self._app.ctx.db.transaction() as tx:
                    failure = OutboxMessage(text=INTERNAL_ERROR.text, purpose="failure")
                    await self._app.ctx.outbox.add(tx, inbound.address, failure)

    async def _has_access(self, message: base.Message) -> bool:
        return await self._app.ctx.people.find(self.name, message.sender.id) is not None

    async def _until_revoked(self, message: base.Message) -> None:
        with self._app.ctx.db.signals.listen(PROFILES_TOPIC) as changed:
            while await self._has_access(message):
                await changed.wait()
                changed.clear()

    def _make_handle(self) -> PlatformHandle:
        def get_adapter(_: bool) -> contextlib.nullcontext[PluginPlatform]:
            if self._closed:
                raise HermesError(NOT_RUNNING.format(self.name))
            return contextlib.nullcontext(self)

        return PlatformHandle(self._user_code, asyncio.get_running_loop(), get_adapter)

    def _decode(self, message: object) -> base.Message:
        """Any object with `from_user` and `text` will do."""
        user, text = getattr(message, "from_user", None), getattr(message, "text", None)
        if not (isinstance(user, str | int) and str(user).strip() and isinstance(text, str)):
            raise HermesError("A message needs `from_user`, the sender's id, and `text`, a str.")
        sender, message_id = escaped_id(str(user)), getattr(message, "id", "")
        return base.Message(
            key=f"{sender}:{message_id or uuid.uuid4().hex}",
            id=str(message_id or ""),
            address=Address(self.name, sender),
            sender=base.Sender(sender, str(getattr(message, "name", "") or user)),
            text=text,
            at=self._app.ctx.clock.now(),
            private=True,
        )
