"""/memory."""

import functools

from agent.recall.memory import FILES, Memory, handle, removal
from agent.recall.memory_writes import MemoryWrites, verbatim
from gateway.commands.registry import Command, CommandCall, Response
from profiles.errors import HermesError


def memory_command(writes: MemoryWrites) -> Command:
    async def memory(call: CommandCall) -> str | Response:
        profile = call.turn.profile
        match call.arguments.lower().split():
            case [] | ["show" | "list"]:
                return await _show(Memory(profile))
            case ["delete" | "remove", *handles] if handles:
                return await _delete(Memory(profile), set(handles))
            case ["undo", token]:
                whole = await writes.undo(profile, token)
                return Response(
                    "Undone." if whole else "Undone, but for what has changed since. See /memory.",
                    write=functools.partial(writes.spend, profile=profile, token=token),
                )
        raise HermesError("Send /memory to see the entries, or /memory delete CODE to delete one.")

    return Command("memory", "Show what I remember, or delete an entry", memory)


async def _show(memory: Memory) -> str:
    entries, parts = await memory.entries(), []
    for target, name in FILES.items():
        if own := [f"- {handle(e)} {verbatim(e.line)}" for e in entries if e.target == target]:
            parts += [f"**{name}**", "\n".join(own)]
    if not parts:
        return "I have saved nothing yet."
    return "\n\n".join([*parts, "To delete an entry, send /memory delete and its code."])


async def _delete(memory: Memory, handles: set[str]) -> str:
    found = [entry for entry in await memory.entries() if handle(entry) in handles]
    if handles != set(map(handle, found)):
        raise HermesError("No entry has that code now, so nothing was deleted. See /memory.")
    if not await memory.apply([removal(entry) for entry in found]):
        raise HermesError("An entry changed just now, and was kept. See /memory.")
    return "\n\n".join(f"Deleted: {verbatim(entry.line)}" for entry in found)
