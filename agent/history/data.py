"""The expiry of sessions and run records, and their moves when profiles are merged or split."""

from dataclasses import dataclass

from agent import records
from agent.context import checkpoints
from agent.history import store
from profiles.context import HomeContext
from profiles.data import ProfileData
from profiles.people.identity import Address
from profiles.store.database import Transaction


@dataclass(frozen=True)
class HistoryData(ProfileData):
    """The tables `sessions`, `conversations` and `records`, and those that follow them."""

    ctx: HomeContext

    progress_queries = {"sessions": store.SESSION_IDS}  # noqa: RUF012

    async def expire(self, before: float) -> None:
        await records.expire(self.ctx.db, before)

    async def before_merge(self, tx: Transaction, source: str, target: str) -> None:
        """A chat that both have talked in goes on in the source's session."""
        await store.leave_shared_chats(tx, target, source)

    async def move_chat(self, tx: Transaction, old: Address, new: Address) -> None:
        await store.move_chat(tx, old, new)

    async def move_thread(self, tx: Transaction, thread: Address, source: str, target: str) -> None:
        sessions = await store.move_thread(tx, thread, source, target)
        await records.move_thread(tx, thread, sessions, source, target)
        await checkpoints.follow_sessions(tx, source, target)
        # The channel's conversations have copies of the memory: in notes, and in their prompts.
        await store.delete_prompt_notes(tx, source)
        await checkpoints.drop_all(tx, source)
