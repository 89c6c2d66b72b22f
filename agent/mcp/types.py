"""The tools and results of an MCP server, as types that need no SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class McpTool:
    """A tool, as its server describes it."""

    name: str
    description: str
    schema: Mapping[str, Any]
    says_read_only: bool  # shown to the operator, and never taken on trust


@dataclass(frozen=True, slots=True)
class Blob:
    """Binary content in a tool's result."""

    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class McpResult:
    """The result of a call to a server's tool."""

    parts: Sequence[str | Blob]
    failed: bool


class NotSent(Exception):
    """The call certainly did not run, and the connection is of no more use."""
