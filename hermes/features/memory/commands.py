"""/memory."""

import functools

from agent.memory.store import FILES, Memory, MemoryEntry, handle, removal, without_untrusted_mark
from agent.memory.writes import MemoryWrites
from gateway.commands.registry import Command, CommandCall, Response
from profiles.base.errors import HermesError
from profiles.base.text import verbatim

PARTLY_UNDONE = "Undone, except for entries that have changed since then. See /memory."


def memory_command(writes: MemoryWrites) -> Command:
    async def memory(call: CommandCall) -> str | Response:
        profile = call.turn.profile
        match call.arguments.lower().split():
            case [] | ["show" | "list"]:
                return await _show(Memory(profile))
            case ["delete" | "remove", *handles] if handles:
                return await _delete(Memory(profile), set(handles))
            case ["trust", *codes] if codes:
                saved = [
                    c.entry(c.new)
                    for c in await writes.undoable_changes(profile, codes[0])
                    if c.new
                ]
                return await _trust(Memory(profile), set(map(handle, saved)) or set(codes))
            case ["undo", token]:
                fully_undone = await writes.undo(profile, token)
                return Response(
                    "Undone." if fully_undone else PARTLY_UNDONE,
                    write=functools.partial(writes.discard_undo, profile=profile, token=token),
                )
        raise HermesError("Send /memory to see the entries, or /memory delete CODE to delete one.")

    return Command("memory", "Show what I remember, or delete an entry", memory, tool="memory")


async def _show(memory: Memory) -> str:
    entries, parts = await memory.entries(), []
    for target, name in FILES.items():
        if own := [_listed(entry) for entry in entries if entry.target == target]:
            parts += [f"**{name}**", "\n".join(own)]
    if not parts:
        return "I have saved nothing yet."
    parts.append("To delete an entry, send /memory delete and its code.")
    if any(entry.untrusted for entry in entries):
        parts.append("To confirm one from outside text, send /memory trust and its code.")
    return "\n\n".join(parts)


def _listed(entry: MemoryEntry) -> str:
    source = " (from outside text)" if entry.untrusted else ""
    return f"- {handle(entry)} {verbatim(entry.line)}{source}"


async def _trust(memory: Memory, handles: set[str]) -> str:
    found = [entry for entry in await memory.entries() if handle(entry) in handles]
    if not (found and await memory.apply([without_untrusted_mark(entry) for entry in found])):
        raise HermesError("No entry has that code now. See /memory.")
    return "\n\n".join(f"Trusted as your own: {verbatim(entry.line)}" for entry in found)


async def _delete(memory: Memory, handles: set[str]) -> str:
    found = [entry for entry in await memory.entries() if handle(entry) in handles]
    if handles != set(map(handle, found)):
        raise HermesError("No entry has that code now, so nothing was deleted. See /memory.")
    if not await memory.apply([removal(entry) for entry in found]):
        raise HermesError("An entry changed just now, and was kept. See /memory.")
    return "\n\n".join(f"Deleted: {verbatim(entry.line)}" for entry in found)
