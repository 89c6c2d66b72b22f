"""Tools of your own: subclass `BaseTool`, or put `@tool` on a typed function."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, overload

__all__ = ["BaseTool", "Context", "FunctionTool", "tool"]

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Context:
    """The caller's identity. A tool or a command gets it by having a parameter of this type."""

    person: str
    is_owner: bool  # never in a group
    profile: str  # keep data under this name: in a group it is the group's, not the person's
    address: str
    workspace: Path


class BaseTool(ABC):
    """The base class of a tool that the model can call."""

    name: str
    description: str
    read_only: bool = False  # it may run beside others, and again after a crash
    # None asks only while untrusted text is in the context, and not if it is `read_only`.
    needs_approval: bool | None = None
    owners_only: bool = False
    untrusted: bool = False  # it returns what strangers wrote, such as mail or web pages
    timeout: float = 300

    @abstractmethod
    def execute(self, *args: Any, **kwargs: Any) -> Any:
        """Sync or async. Raise HermesError to tell the model of a failure."""

    def get_schema(self) -> Mapping[str, Any] | None:
        """Each argument's JSON schema, by name. None takes them from the types of `execute`."""
        return None


class FunctionTool(BaseTool, Generic[P, R]):
    """The tool that `@tool` makes. It can still be called as the function."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.name = function.__name__
        self.description = inspect.getdoc(function) or ""
        self.__wrapped__ = function

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    *,
    name: str = ...,
    description: str = ...,
    read_only: bool = ...,
    needs_approval: bool | None = ...,
    owners_only: bool = ...,
    untrusted: bool = ...,
    timeout: float = ...,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a tool of a function, from its name, its docstring and its parameters' types."""
    if unknown := options.keys() - BaseTool.__annotations__.keys():
        raise TypeError(f"@tool has no option {unknown.pop()}")
    if function is None:
        return functools.partial(tool, **options)
    if not callable(function):
        raise TypeError("@tool goes on a function; to rename one, write @tool(name=...)")
    function_tool = FunctionTool(function)
    vars(function_tool).update(options)
    return function_tool
