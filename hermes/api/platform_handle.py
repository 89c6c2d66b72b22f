"""The handle through which a `BasePlatform` calls the gateway, from its own thread or loop."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from adapters.base import Message
from agent.hooks.user_code import Loop, UserCodeRunner

T = TypeVar("T")


class PlatformAdapter(Protocol):
    """The gateway's side of a `BasePlatform`. A `message` has `from_user` and `text`."""

    async def receive(self, message: object) -> None: ...

    async def add_to_inbox(self, message: object) -> None: ...

    async def run_on_message(self, message: object) -> Any: ...

    async def ask(self, about: Message, text: str) -> str: ...


Work = Callable[[PlatformAdapter], Awaitable[T]]


@dataclass(frozen=True)
class PlatformHandle:
    """A way to run work on a platform's adapter, on the gateway's loop."""

    user_code: UserCodeRunner
    loop: Loop
    # Its argument says whether the home may be opened just for this call.
    get_adapter: Callable[[bool], contextlib.AbstractAsyncContextManager[PlatformAdapter]]

    def block(self, work: Work[T], *, may_open: bool = False) -> T:
        return self.user_code.block(self.loop, self._run(work, may_open))

    async def wait(self, work: Work[T], *, may_open: bool = False) -> T:
        return await self.user_code.wait(self.loop, self._run(work, may_open))

    async def _run(self, work: Work[T], may_open: bool) -> T:
        async with self.get_adapter(may_open) as adapter:
            return await work(adapter)
