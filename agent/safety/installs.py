"""The exception for a conversation whose only untrusted text is a package manager's output.

What is written there is not marked. Otherwise one `pip install` would mark a whole project for
good, and to no end: the package's own code runs unmarked anyway.
"""

import contextlib
import re
from collections.abc import Sequence

from agent.history.store import History
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, load_message
from agent.registry import unwrapped
from agent.turn import Turn, is_untrusted
from profiles.base.errors import HermesError
from profiles.store.database import Queries

READ_UNTRUSTED = "\n[It read files that hold untrusted text.]"  # ends such an install's result
_MESSAGES = 500  # with more in its untrusted turns, a conversation is not looked into

_PATH = r"[\w./~-]+"
_OPTION = r"-[qUDer]|--(quiet|upgrade|user|dev|save-dev|break-system-packages|no-cache-dir)"
_NAME = r"(@\w[\w.-]*/)?[\w.][\w.,\[\]=~^@-]*"
_PACKAGE = rf"""{_NAME}|['"]{_NAME}([<>][\d.,<>=]+)?['"]"""
_MANAGER = r"([\w./~-]*/)?(pip3?|python[\d.]* -m pip|uv pip|uv|npm|pnpm|yarn)"
_INSTALL = re.compile(rf"{_MANAGER} (install|add|sync|ci|i)( ({_OPTION}|{_PACKAGE}))*( 2>&1)?")
_AROUND = re.compile(
    rf"(cd|mkdir( -p)?|python[\d.]* -m venv|uv venv) {_PATH}|uv venv"
    rf"|(source|\.) {_PATH}/activate|tail( -n)? -?\d+"
)


def only_installs(command: str) -> bool:
    """Whether it installs packages by name, from the usual registry, and does nothing else."""
    steps = [" ".join(step.split()) for step in re.split(r"&&|[;|\n]", command.strip())]
    others = [step for step in steps if not _INSTALL.fullmatch(step)]
    return len(others) < len(steps) and all(map(_AROUND.fullmatch, others))


async def is_tainted(db: Queries, turn: Turn) -> bool:
    """Whether the model can see untrusted text other than an install's."""
    if _has_other_untrusted_text(turn.messages):
        return True
    if not turn.untrusted_history or turn.session is None:
        return turn.untrusted_history
    rows = await History(db, turn.profile).of_untrusted_runs(turn.session, _MESSAGES)
    if len(rows) in (0, _MESSAGES):
        return True
    return _has_other_untrusted_text([load_message(row["body"]) for row in rows])


def _has_other_untrusted_text(messages: Sequence[Message]) -> bool:
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.calls}
        elif is_untrusted(message) and not (
            isinstance(message, ToolResult)
            and READ_UNTRUSTED not in message.text
            and _is_install(calls.get(message.call_id))
        ):
            return True
    return False


def _is_install(call: ToolCall | None) -> bool:
    with contextlib.suppress(HermesError):
        name, values = unwrapped(call) if call else ("", {})
        return name == "terminal" and only_installs(str(values.get("command")))
    return False
