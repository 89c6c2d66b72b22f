"""A model of your own."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Awaitable, Iterable
from typing import TYPE_CHECKING, Any

__all__ = ["BaseModelProvider"]


class BaseModelProvider(ABC):
    """The base class of a text-only model. Tools go in its prompt, and calls in its reply."""

    context_length: int = 32_768

    def __init__(self, **kwargs: Any) -> None:
        """Keeps each keyword argument as an attribute."""
        for name, value in kwargs.items():
            setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @abstractmethod
    def complete(self, messages: list[dict[str, str]], **kwargs: Any) -> str | Awaitable[str]:
        """The reply to `messages`, each of which has a `role` and a `content`."""

    def stream(
        self, messages: list[dict[str, str]], **kwargs: Any
    ) -> Iterable[str] | AsyncIterable[str]:
        """The reply in pieces. If a subclass has this, it is used in place of `complete`."""
        raise NotImplementedError
