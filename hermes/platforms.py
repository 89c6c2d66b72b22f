"""A chat platform of your own."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from hermes.api.overrides import AttributeOverride
from profiles.base.errors import HermesError

if TYPE_CHECKING:
    from hermes.api.platform_handle import PlatformHandle

__all__ = ["BasePlatform", "Message", "SenderAgent"]


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message that a platform has received."""

    from_user: str  # an id that the platform vouches for, and that nobody else can take
    text: str
    id: str = ""  # the platform's own, by which a redelivery is recognised
    name: str = ""  # the sender's, for display


class SenderAgent(Protocol):
    """The agent with one sender's profile and rights. A failure's answer says what went wrong."""

    def run(self, text: str) -> str: ...

    async def arun(self, text: str) -> str: ...


class BasePlatform(ABC):
    """The base class of a chat platform. Every method that you define may be sync or async."""

    name: str = ""  # by default from the class: IrcPlatform is `irc`
    _hermes_handle: "PlatformHandle | None" = None

    def __init__(self, **kwargs: Any) -> None:
        """Keeps each keyword argument as an attribute."""
        for name, value in kwargs.items():
            setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        handler = cls.on_message
        if handler is not BasePlatform.on_message and not hasattr(handler, "checks_access"):
            cls.on_message = _with_sender(handler)  # type: ignore[method-assign]

    @abstractmethod
    def send_reply(self, user_id: str, content: str) -> Any:
        """Send Markdown to one person. Raise if that fails."""

    def on_message(self, message: Message) -> Any:
        """Override this to answer by yourself, through `self.agent`."""
        _handle_of(self).block(lambda adapter: adapter.add_to_inbox(message))

    def listen(self) -> Any:
        """Override this to be started with the gateway. It is called again if it raises."""
        return None

    def close(self) -> Any:
        """Override this to end what `listen` began."""
        return None

    def receive(self, message: Message) -> None:
        """Hand a message in, from any thread, without waiting for its answer."""
        _handle_of(self).block(lambda adapter: adapter.receive(message))

    async def areceive(self, message: Message) -> None:
        await _handle_of(self).wait(lambda adapter: adapter.receive(message))

    @property
    def agent(self) -> SenderAgent:
        raise _NoSender

    @agent.setter
    def agent(self, _: object) -> None:
        raise _NoSender


class _NoSender(HermesError):
    def __init__(self) -> None:
        super().__init__(
            "A platform's `agent` is the sender's, so it exists only within `on_message`. "
            "Connect the platform with `register_platform(platform)`."
        )


def _handle_of(platform: BasePlatform) -> "PlatformHandle":
    if platform._hermes_handle is None:
        raise HermesError(
            f"{platform.__class__.__name__} is not connected. Pass it to `register_platform`."
        )
    return platform._hermes_handle


def _with_sender(handler: Callable[..., Any]) -> Any:
    """Wrap `on_message` so that every call checks access, and gets the sender's `agent`."""

    def sync_wrapper(self: Any, message: Message) -> Any:
        if isinstance(self, AttributeOverride):
            return handler(self, message)
        return _handle_of(self).block(
            lambda adapter: adapter.run_on_message(message), may_open=True
        )

    async def async_wrapper(self: Any, message: Message) -> Any:
        if isinstance(self, AttributeOverride):
            return await handler(self, message)
        return await _handle_of(self).wait(
            lambda adapter: adapter.run_on_message(message), may_open=True
        )

    wrapper: Any = async_wrapper if inspect.iscoroutinefunction(handler) else sync_wrapper
    functools.update_wrapper(wrapper, handler).checks_access = True  # type: ignore[attr-defined]
    return wrapper
