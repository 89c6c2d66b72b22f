"""Hook events, and the middleware that sends them to the operator's hooks."""

import asyncio
import copy
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from agent.model import Model, OnText, Reply, Request, ignore_text
from agent.registry import ToolRegistry
from agent.safety import audit
from agent.tool import Effect, Execute, Invocation, Output
from agent.turn import Turn, TurnParked
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.settings.extensions import HookName

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class HookEvent:
    """The event that a hook is given. A field that does not apply to it is empty."""

    name: HookName
    address: str = ""
    person: str = ""
    profile: str = ""
    session: int | None = None
    text: str = ""
    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    failed: bool = False
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Hook:
    """One hook: the event and tools that it is for, and how to run it."""

    event: HookName
    label: str  # names it in the log
    run: Callable[[HookEvent], Awaitable[object]]
    timeout: float
    tools: Sequence[str]

    def matches(self, event: HookEvent) -> bool:
        wanted = not event.tool or any(fnmatchcase(event.tool, each) for each in self.tools)
        return wanted and event.name == self.event


def event_in(turn: Turn, name: HookName, **fields: Any) -> HookEvent:
    who = turn.identity
    fields = {"address": str(who.address), "person": who.person, "session": turn.session} | fields
    return HookEvent(name=name, profile=turn.profile.name, **fields)


@dataclass(frozen=True)
class Hooks:
    """All configured hooks, and the middleware that runs them around tool and model calls."""

    ctx: HomeContext
    registry: ToolRegistry
    hooks: Sequence[Hook]

    def wants(self, *names: HookName) -> bool:
        return any(hook.event in names for hook in self.hooks)

    async def emit(self, event: HookEvent) -> None:
        for hook in self.hooks:
            if hook.matches(event):
                try:
                    await _run(hook, copy.deepcopy(event))
                except Exception as error:  # noqa: BLE001 - the turn goes on
                    self._log(hook, error)

    def around_tools(self, execute: Execute) -> Execute:
        async def hooked(invocation: Invocation) -> Output:
            for hook in self.hooks:
                if hook.matches(event := _tool_event(invocation, "pre_tool_call")):
                    invocation = await self._before(hook, event, invocation)
            try:
                output = await execute(invocation)
            except TurnParked:
                raise
            except Exception as error:
                await self._after(invocation, Output(str(error), failed=True))
                raise
            await self._after(invocation, output)
            return output

        return hooked

    def around_model(self, model: Model, turn: Turn, name: str) -> Model:
        return _HookedModel(self, model, turn, name)

    async def _after(self, invocation: Invocation, output: Output) -> None:
        event = _tool_event(invocation, "post_tool_call")
        text = self.ctx.redact(output.text)
        await self.emit(replace(event, text=text, failed=output.failed))

    async def _before(self, hook: Hook, event: HookEvent, invocation: Invocation) -> Invocation:
        """Run a `pre_tool_call` hook, which may change the call, or block it with HermesError."""
        try:
            returned = await _run(hook, event)
            return self._changed(invocation, event.arguments if returned is None else returned)
        except HermesError as error:
            reason = str(error)
        except Exception as error:  # noqa: BLE001 - a hook that fails blocks the call
            self._log(hook, error)
            reason = "The hook failed; the log has the cause."
        await audit.note(self.ctx, invocation, "refused", f"the hook {hook.label}: {reason}")
        raise HermesError(f"A hook blocked this call, so it did not run. {reason}")

    def _changed(self, invocation: Invocation, arguments: object) -> Invocation:
        if not isinstance(arguments, Mapping):
            raise TypeError(f"it must return new arguments or None, not {type(arguments).__name__}")
        call = replace(invocation.call, arguments=json.dumps(dict(arguments), ensure_ascii=False))
        if call == invocation.call:
            return invocation
        try:
            changed = self.registry.prepare(call, invocation.context.turn)
        except HermesError as error:
            raise ValueError(f"the tool does not take what it returned: {error}") from None
        # Reads run side by side, and the journal can follow only one call with effects.
        if invocation.action.effect is Effect.READ and changed.action.effect is not Effect.READ:
            raise ValueError("it may not turn a call that only reads into one with effects")
        return changed

    def _log(self, hook: Hook, error: Exception) -> None:
        problem = self.ctx.redact(f"{type(error).__name__}: {error}")
        log.error("The %s hook %s failed: %s", hook.event, hook.label, problem)


async def _run(hook: Hook, event: HookEvent) -> object:
    try:
        async with asyncio.timeout(hook.timeout) as deadline:
            return await hook.run(event)
    except TimeoutError:
        if deadline.expired():
            raise TimeoutError(f"it took more than {hook.timeout:g} seconds") from None
        raise


def _tool_event(invocation: Invocation, name: HookName) -> HookEvent:
    arguments = json.loads(invocation.call.arguments)
    return event_in(invocation.context.turn, name, tool=invocation.tool.name, arguments=arguments)


@dataclass(frozen=True)
class _HookedModel:
    hooks: Hooks
    inner: Model
    turn: Turn
    name: str

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        latest = request.messages[-1].text if request.messages else ""
        await self.hooks.emit(event_in(self.turn, "pre_llm_call", model=self.name, text=latest))
        after = event_in(self.turn, "post_llm_call", model=self.name)
        try:
            reply = await self.inner.complete(request, on_text)
        except HermesError as error:
            await self.hooks.emit(replace(after, text=str(error), failed=True))
            raise
        read, written = reply.usage.input_tokens, reply.usage.output_tokens
        after = replace(after, model=reply.model, text=reply.message.text)
        await self.hooks.emit(replace(after, input_tokens=read, output_tokens=written))
        return reply
