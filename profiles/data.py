"""The hooks by which a feature keeps its own tables in step with what happens to profiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from profiles.people.identity import Address
from profiles.store.database import Queries, Row, Transaction

MAY_BE_DONE = "I was restored from a backup, and it may have been done since."


@dataclass(frozen=True)
class Restore:
    """A restore, with what the home that it replaces knows of the time since the backup."""

    at: float
    continues_backup: bool  # whether that home knows all that has happened since
    rows: Mapping[str, list[dict[str, Any]]]  # by `progress_queries`; empty for a missing table
    has_begun: Callable[[str], bool]  # whether that home had begun this run


class ProfileData:
    """One feature's tables, as retention, merging, erasure and restoring see them.

    A row with a `profile` or `person` column is exported, merged and erased with no help.
    Override only what needs more: each hook does nothing by default.
    """

    # Tables whose rows stay with their `profile` when their `person` is erased.
    outlives_person: ClassVar[tuple[str, ...]] = ()
    # A query for the `profile` and `run` of runs whose delivered messages the feature shows.
    shown_runs: ClassVar[str] = ""
    # By table, the query that reads from a home about to be replaced how far its work has got.
    progress_queries: ClassVar[Mapping[str, str]] = {}

    async def expire(self, before: float) -> None:
        """Delete what ended before this time. It is called once a day."""

    async def is_busy(self, db: Queries, profile: str) -> bool:
        """Whether work is running in the profile, which is then neither merged nor erased."""
        return False

    async def interrupt(self, tx: Transaction, person: str) -> None:
        """Stop what is running with the rights of a person who has just lost some."""

    async def before_merge(self, tx: Transaction, source: str, target: str) -> None:
        """Settle what would clash once the rows are the target's, or raise HermesError."""

    async def chats_in_use(self, db: Queries, person: str) -> set[tuple[str, ...]]:
        """The platform and id of each chat where work needs an erased person to stay known."""
        return set()

    async def forget_runs(self, tx: Transaction, profile: str, records: Sequence[Row]) -> None:
        """Take out what came from these runs, which are undone or leave the profile."""

    async def move_chat(self, tx: Transaction, old: Address, new: Address) -> None:
        """Follow a group whose id has changed."""

    async def before_thread_move(self, thread: Address, source: str, target: str) -> None:
        """Move what cannot go in the transaction of `move_thread`. A crash repeats this."""

    async def move_thread(self, tx: Transaction, thread: Address, source: str, target: str) -> None:
        """Give a private thread's rows, which are in its channel's profile, to its own."""

    async def after_restore(self, tx: Transaction, restore: Restore) -> dict[str, int]:
        """Hold back work that may have been done since the backup. Count it, by description."""
        return {}
