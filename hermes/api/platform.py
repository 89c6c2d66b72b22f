"""A BasePlatform as one of the gateway's adapters."""

import asyncio
import contextlib
import functools
import inspect
import logging
import math
import uuid
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

from adapters import base
from adapters.base import REPEAT_MARK, Acknowledged, Outgoing, Part, SendOutcome
from agent.agent import BROKEN
from agent.hooks.user_code import Loop, UserCodeRunner, running_loop
from gateway.process_role import ProcessRole
from hermes.api.overrides import AttributeOverride
from hermes.platforms import BasePlatform, Message
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.people.identity import Address
from profiles.profile import PROFILES_TOPIC
from profiles.settings.extensions import escaped_id
from profiles.store.outbox import OutboxMessage

if TYPE_CHECKING:
    from hermes.runtime.app import App

T = TypeVar("T")
SEND_SECONDS = 30
PARTING_SECONDS = 5
NOT_RUNNING = "The platform {} is not running. Use it within `with agent:`, or `agent.serve()`."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BridgeHandle:
    """The way from a platform's own thread or loop to its bridge."""

    user_code: UserCodeRunner
    loop: Loop
    # Told whether the home may be opened just for this.
    reach: "Callable[[bool], contextlib.AbstractAsyncContextManager[PluginPlatform]]"

    def block(
        self, work: "Callable[[PluginPlatform], Awaitable[T]]", *, opening: bool = False
    ) -> T:
        return self.user_code.block(self.loop, self._through(work, opening))

    async def wait(
        self, work: "Callable[[PluginPlatform], Awaitable[T]]", *, opening: bool = False
    ) -> T:
        return await self.user_code.wait(self.loop, self._through(work, opening))

    async def _through(self, work: "Callable[[PluginPlatform], Awaitable[T]]", opening: bool) -> T:
        async with self.reach(opening) as bridge:
            return await work(bridge)


@dataclass(frozen=True)
class _SenderAgent:
    bridge_handle: BridgeHandle
    message: base.Message

    def run(self, text: str) -> str:
        return self.bridge_handle.block(lambda bridge: bridge.ask(self.message, text))

    async def arun(self, text: str) -> str:
        return await self.bridge_handle.wait(lambda bridge: bridge.ask(self.message, text))


def _send_reply(
    bridge_handle: BridgeHandle, send_reply: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A plain `on_message` cannot await an async `send_reply`, and its reply would be lost."""
    work = functools.partial(send_reply, *args, **kwargs)
    if running_loop():
        return work()
    return bridge_handle.block(lambda _: bridge_handle.user_code.call(work, in_turn=False))


class PluginPlatform(base.Platform):
    """The adapter that stands for a plugin's or a program's `BasePlatform`."""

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
        self._lanes = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def listen(self, host: base.Host) -> None:
        host.alive()
        if self._listens:
            self._platform._hermes_handle = self._bridge_handle()
            await self._user_code.call(self._platform.listen, in_turn=False)
        await asyncio.Event().wait()

    async def take(self, message: Message) -> None:
        if type(self._platform).on_message is BasePlatform.on_message:
            return await self.commit(message)
        self._handlers.add(task := asyncio.create_task(self._attend(message, self._read(message))))
        task.add_done_callback(self._handlers.discard)
        return None

    async def commit(self, message: Message) -> None:
        await self._app.runner.supervisors[self.name].receive([self._read(message)])

    async def handle(self, message: Message) -> Any:
        """Run the platform's own `on_message`, if the sender is let in."""
        inbound, runner = self._read(message), self._app.runner
        if not await self._is_let_in(inbound):
            async with self._app.ctx.db.transaction() as tx:
                await runner.pairing.answer(tx, inbound)
            await runner.supervisors[self.name].courier.dispatcher.wait_until_idle(PARTING_SECONDS)
            return None
        bridge_handle, send_reply = self._bridge_handle(), self._platform.send_reply
        changed: dict[str, object] = {"agent": _SenderAgent(bridge_handle, inbound)}
        if inspect.iscoroutinefunction(send_reply):
            changed["send_reply"] = functools.partial(_send_reply, bridge_handle, send_reply)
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
            await cancel_on(self._until_shut_out(about), asyncio.wait([answer]))
        finally:
            del self._answers[key]
        if not answer.done():
            raise HermesError(f"{about.address} is no longer let in.")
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
        text = outgoing.part.text + REPEAT_MARK * outgoing.possible_repeat
        work = functools.partial(self._platform.send_reply, unquote(outgoing.address.chat), text)
        try:
            await asyncio.wait_for(self._user_code.call(work), SEND_SECONDS)
        except ConnectionRefusedError as error:
            return base.RetryLater(str(error))
        except Exception as error:  # noqa: BLE001 - it says nothing of whether it was sent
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
        await self.settle(PARTING_SECONDS)
        for task in self._handlers:
            task.cancel()
        if self._listens:
            try:
                await asyncio.wait_for(self._user_code.call(self._platform.close), PARTING_SECONDS)
            except Exception:  # the others must close too
                log.exception("Closing %s failed", self.name)

    async def _attend(self, message: Message, inbound: base.Message) -> None:
        command = self._app.commands.named_in(inbound.text)
        # A sender's messages wait for each other, but a turn may be waiting for /approve.
        lane = self._lanes.setdefault(inbound.sender.id, asyncio.Lock())
        try:
            async with contextlib.nullcontext() if command and command.urgent else lane:
                await self.handle(message)
        except Exception:  # one message's fault must not disturb the next
            log.exception("%s failed to handle a message", self.name)
            if not self._closed and await self._is_let_in(inbound):
                async with self._app.ctx.db.transaction() as tx:
                    outbox_message = OutboxMessage(text=BROKEN.text, purpose="failure")
                    await self._app.ctx.outbox.add(tx, inbound.address, outbox_message)

    async def _is_let_in(self, message: base.Message) -> bool:
        return await self._app.ctx.people.find(self.name, message.sender.id) is not None

    async def _until_shut_out(self, message: base.Message) -> None:
        with self._app.ctx.db.signals.listen(PROFILES_TOPIC) as changed:
            while await self._is_let_in(message):
                await changed.wait()
                changed.clear()

    def _bridge_handle(self) -> BridgeHandle:
        def reach(_: bool) -> contextlib.nullcontext[PluginPlatform]:
            if self._closed:
                raise HermesError(NOT_RUNNING.format(self.name))
            return contextlib.nullcontext(self)

        return BridgeHandle(self._user_code, asyncio.get_running_loop(), reach)

    def _read(self, message: Message) -> base.Message:
        """Any object with `from_user` and `text` will do."""
        user, text = getattr(message, "from_user", None), getattr(message, "text", None)
        if not (isinstance(user, str | int) and str(user).strip() and isinstance(text, str)):
            raise HermesError("A message needs `from_user`, the sender's id, and `text`, a str.")
        sender, given = escaped_id(str(user)), getattr(message, "id", "")
        return base.Message(
            key=f"{sender}:{given or uuid.uuid4().hex}",
            id=str(given or ""),
            address=Address(self.name, sender),
            sender=base.Sender(sender, str(getattr(message, "name", "") or user)),
            text=text,
            at=self._app.ctx.clock.now(),
            private=True,
        )
