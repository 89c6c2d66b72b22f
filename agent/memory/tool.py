"""The `memory` tool."""

from collections.abc import Sequence
from typing import Literal

from agent.memory.prompt import relevant
from agent.memory.store import Memory, MemoryEntry, addition, removal, replacement
from agent.memory.writes import MemoryWrites
from agent.tool import Action, Arguments, Effect, Tool, ToolContext
from profiles.base.errors import HermesError

MAX_FACT_LENGTH = 2000
LISTED = 10


class Remember(Arguments):
    action: Literal["add", "replace", "remove", "search"]
    target: Literal["user", "memory"] | None = None
    content: str = ""
    old_text: str = ""


def memory_tool(writes: MemoryWrites) -> Tool[Remember]:
    async def memory(arguments: Remember, context: ToolContext) -> str:
        entries, target = await Memory(context.profile).entries(), arguments.target
        if arguments.action == "search":
            found = relevant(entries, arguments.content or arguments.old_text, LISTED)
            return _listing(found) or "No entry matches."
        if arguments.action == "add":
            target, fact = target or "memory", writes.ctx.redact(_fact(arguments))
            if not (change := addition([e for e in entries if e.target == target], target, fact)):
                return "That is saved already."
            await writes.write(context.turn, [change])
            return "Merged with the entry that it continues." if change.old else "Saved."
        old = _named([e for e in entries if target in (None, e.target)], arguments)
        removing = arguments.action == "remove"
        change = removal(old) if removing else replacement(old, _fact(arguments))
        await writes.write(context.turn, [change])
        return f"{'Removed' if removing else 'Replaced'}: {old.line}"

    return Tool(
        name="memory",
        description="Keep lasting facts, one per entry. target: user (about them) or memory "
        "(your notes). old_text: part of the entry to replace or remove. content: the whole "
        "fact, or words to search.",
        arguments=Remember,
        handler=memory,
        action=_action,
    )


def _action(arguments: Remember, _: ToolContext) -> Action:
    # Not `lasting`, which would ask first: an untrusted write is announced with an Undo button.
    return Action(Effect.READ) if arguments.action == "search" else Action(Effect.WRITE, "memory")


def _fact(arguments: Remember) -> str:
    if not arguments.content.replace("-", "").strip() or "\0" in arguments.content:
        raise HermesError("Give the fact in content, as plain text.")
    if len(arguments.content) > MAX_FACT_LENGTH:
        raise HermesError(f"An entry holds {MAX_FACT_LENGTH} characters. Split it into facts.")
    return arguments.content


def _named(entries: Sequence[MemoryEntry], arguments: Remember) -> MemoryEntry:
    text = arguments.old_text or (arguments.content if arguments.action == "remove" else "")
    if not (wanted := " ".join(text.split()).removeprefix("- ").casefold()):
        raise HermesError("Give a part of the entry in old_text.")
    found = [entry for entry in entries if wanted in entry.line.casefold()]
    found = [entry for entry in found if wanted == entry.line.casefold()][:1] or found
    if len(found) == 1:
        return found[0]
    if found:
        raise HermesError(f"Several entries have that text. Quote more of one:\n{_listing(found)}")
    near = _listing(relevant(entries, text, 3))
    raise HermesError("No entry has that text." + (near and f" The nearest:\n{near}"))


def _listing(entries: Sequence[MemoryEntry]) -> str:
    return "\n".join(f"- ({e.target}) {e.line[:MAX_FACT_LENGTH]}" for e in entries[:LISTED])
