"""The move of private threads' data from their channel's profile to profiles of their own.

Earlier versions and `hermes import` store every thread with its channel. Only the platform knows
which are private, so they are checked before the channel's profile is next used.
"""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adapters.base import HasPrivateThreads, Platform
from agent.history.store import History
from agent.memory.store import Memory, MemoryChange, removal
from agent.messages import AssistantMessage, UserMessage, load_message
from agent.records import of_chat
from agent.registry import unwrapped
from profiles.base.errors import HermesError
from profiles.base.files import make_folder
from profiles.base.threads import in_thread
from profiles.context import HomeContext
from profiles.people import chats
from profiles.people.identity import Address
from profiles.profile import PROFILES_TOPIC, Profile
from profiles.store import outbox
from profiles.store.database import Row

Span = tuple[float, float]

_TICK = 0.01  # a file's time comes from a coarser clock


@dataclass(frozen=True)
class PrivateThreads:
    """The check of threads that are not yet known to be public or private."""

    ctx: HomeContext
    platforms: Mapping[str, Platform]

    async def check(self, chat: Address) -> None:
        """Check the threads that share a profile with this chat. Raises Unavailable."""
        db, people = self.ctx.db, self.ctx.people
        for thread in await chats.unchecked_threads(db):
            platform = self.platforms.get(thread.platform)
            shared = await people.group_profile(replace(thread, thread=""))
            if shared != await people.group_profile(chat):
                continue
            if isinstance(platform, HasPrivateThreads) and not await platform.is_private(thread):
                await chats.note_thread_checked(db, thread, private=False)
                continue
            if (own := await people.group_profile(thread)) != shared:
                await _move(self.ctx, thread, shared, own)
            await chats.note_thread_checked(db, thread, private=True)


async def _move(ctx: HomeContext, thread: Address, shared: str, own: str) -> None:
    """The rows go last, since they say what else is the thread's. A crash repeats the rest."""
    db = ctx.db
    source, target = Profile(shared, ctx.home), await ctx.profiles.open(own)
    messages = await History(db, source).of_chat(thread)
    records = await of_chat(db, shared, thread)
    await _move_memory(source, target, messages)
    await in_thread(own, _move_files, source, target, list(_spans(messages, records)))
    for data in ctx.data:
        await data.before_thread_move(thread, shared, own)
    async with db.transaction() as tx:
        for data in ctx.data:
            await data.forget_runs(tx, shared, records)
            await data.move_thread(tx, thread, shared, own)
        await outbox.move_thread(tx, thread, shared, own)
        tx.signal(PROFILES_TOPIC)
        if messages:
            text = (
                f"The private thread {thread} now has the profile {own}. I moved its history "
                f"there from {shared}, with the memories, files and jobs that came from it."
            )
            await ctx.outbox.notify_owner(tx, f"thread:{thread}", text)


async def _move_memory(source: Profile, target: Profile, messages: Sequence[Row]) -> None:
    facts = await asyncio.to_thread(lambda: list(_facts_saved(messages)))
    entries = [
        entry
        for entry in await Memory(source).entries()
        if any(_plain(entry.line).endswith(fact) for fact in facts)
    ]
    if entries:
        await Memory(target).apply(
            [MemoryChange(e.target, e.topic, new=e.markdown) for e in entries]
        )
        await Memory(source).apply([removal(entry) for entry in entries])


def _facts_saved(messages: Sequence[Row]) -> Iterator[str]:
    for message in (load_message(row["body"]) for row in messages):
        for call in message.calls if isinstance(message, AssistantMessage) else ():
            with contextlib.suppress(HermesError):
                match unwrapped(call):
                    case "memory", {"action": "add" | "replace", "content": str(fact)} if fact:
                        yield _plain(fact) or fact


def _plain(text: str) -> str:
    return " ".join(text.split()).removeprefix("- ")


def _spans(messages: Sequence[Row], records: Sequence[Row]) -> Iterator[Span]:
    """When the thread's turns ran."""
    for row in records:
        yield row["started_at"] - _TICK, row["started_at"] + row["seconds"]
    recorded = {row["run"] for row in records}
    for row in (row for row in messages if row["run"] not in recorded):  # records expire
        message = load_message(row["body"])
        if isinstance(message, UserMessage) and message.at is not None:
            yield message.at - _TICK, row["at"]


def _move_files(source: Profile, target: Profile, spans: Sequence[Span]) -> None:
    """Move the files last written during one of the thread's turns. A skill moves as a whole."""

    def written_by_thread(path: Path) -> bool:
        written = path.lstat().st_mtime
        return any(start <= written <= end for start, end in spans)

    skills = [
        path.parent for path in source.root.glob("skills/*/SKILL.md") if written_by_thread(path)
    ]
    files = [
        path
        for folder, _, names in os.walk(source.workspace)
        for name in names
        if written_by_thread(path := Path(folder, name))
    ]
    for path in (*skills, *files):
        place = target.root / path.relative_to(source.root)
        path.rename(make_folder(place.parent) / place.name)
