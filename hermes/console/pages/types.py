"""The types of a page's functions, and a parser for their parameters."""

import re
from collections.abc import Awaitable, Callable, Mapping

from adapters.control_socket import Json
from hermes.runtime.app import App
from profiles.base.errors import HermesError

Query = Mapping[str, str]
PageReader = Callable[[App, Query], Awaitable[Json]]
PageAction = Callable[[App, Query], Awaitable[str]]  # says what it did, in Markdown


def read_number(query: Query, name: str, maximum: int = 2**63 - 1) -> int:
    text = query.get(name, "")
    if not re.fullmatch(r"[0-9]{1,19}", text) or not 1 <= int(text) <= maximum:
        raise HermesError(f"{name} must be a number from 1 to {maximum}.")
    return int(text)
