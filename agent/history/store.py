"""One profile's sessions and their messages. A message is hidden or erased, never changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agent.messages import Message, UserMessage, dump_message, load_message
from profiles.people.identity import Address
from profiles.profile import Profile
from profiles.store.database import Database, Transaction

TITLE_LENGTH = 60
_ERASED = dump_message(UserMessage(""))


@dataclass(frozen=True, slots=True)
class Session:
    id: int
    title: str
    updated_at: float


@dataclass(frozen=True, slots=True)
class Stored:
    id: int
    run: str
    message: Message


class History:
    def __init__(self, db: Database, profile: Profile) -> None:
        self._db, self.profile = db, profile.name

    async def current(self, address: Address) -> int | None:
        session: int | None = await self._db.value(
            "SELECT session FROM conversations WHERE profile = $1 AND address = $2",
            *(self.profile, str(address)),
        )
        return session

    async def begin(self, tx: Transaction, address: Address, now: float) -> int:
        """Start a session, and put the conversation in it."""
        session = await self.create(tx, address, now)
        await self.enter(tx, address, session)
        return session

    async def create(self, tx: Transaction, address: Address, now: float, title: str = "") -> int:
        session: int = await tx.value(
            """INSERT INTO sessions (profile, address, title, started_at, updated_at)
               VALUES ($1, $2, $3, $4, $4) RETURNING id""",
            *(self.profile, str(address), title[:TITLE_LENGTH], now),
        )
        return session

    async def enter(self, tx: Transaction, address: Address, session: int) -> None:
        await tx.execute(
            """INSERT INTO conversations (profile, address, session) VALUES ($1, $2, $3)
               ON CONFLICT (profile, address) DO UPDATE SET session = $3""",
            *(self.profile, str(address), session),
        )

    async def sessions(self, limit: int) -> list[Session]:
        """The sessions in which something was said, the latest first."""
        rows = await self._db.all(
            """SELECT id, title, updated_at FROM sessions WHERE profile = $1 AND title <> ''
               ORDER BY updated_at DESC, id DESC LIMIT $2""",
            *(self.profile, limit),
        )
        return [Session(row["id"], row["title"], row["updated_at"]) for row in rows]

    async def messages(self, session: int) -> list[Message]:
        return [stored.message for stored in await self.after(session, 0)]

    async def after(self, session: int, message_id: int) -> list[Stored]:
        rows = await self._db.all(
            """SELECT id, run, body FROM messages
               WHERE profile = $1 AND session = $2 AND id > $3 AND hidden IS NULL ORDER BY id""",
            *(self.profile, session, message_id),
        )
        return [Stored(row["id"], row["run"], load_message(row["body"])) for row in rows]

    async def append(
        self,
        tx: Transaction,
        session: int,
        run: str,
        messages: Sequence[Message],
        now: float,
        *,
        refused: bool = False,
    ) -> None:
        for message in messages:
            await tx.execute(
                """INSERT INTO messages (profile, session, run, body, hidden, at)
                   VALUES ($1, $2, $3, $4, $5, $6)""",
                *(self.profile, session, run, dump_message(message)),
                *("refused" if refused else None, now),
            )
        await tx.execute(
            """UPDATE sessions SET updated_at = $3, title = COALESCE(NULLIF(title, ''), $4)
               WHERE profile = $1 AND id = $2""",
            *(self.profile, session, now, _title(messages)),
        )

    async def last_turn(self, session: int) -> tuple[str, list[UserMessage]] | None:
        """The latest run in which people spoke and that has not been undone, and what they said."""
        # Quotes within a text are escaped, so these patterns match only a message's own fields.
        rows = await self._db.all(
            """SELECT run, body FROM messages WHERE profile = $1 AND session = $2 AND run = (
                   SELECT run FROM messages
                   WHERE profile = $1 AND session = $2 AND COALESCE(hidden, '') <> 'undone'
                   AND body LIKE '%"role":"user"}' AND body NOT LIKE '%"at":null%'
                   ORDER BY id DESC LIMIT 1
               ) ORDER BY id""",
            *(self.profile, session),
        )
        said = _said(load_message(row["body"]) for row in rows)
        return (rows[0]["run"], said) if rows else None

    async def of_run(self, session: int, run: str) -> list[Message]:
        """Unless it has been undone."""
        rows = await self._db.all(
            """SELECT body FROM messages WHERE profile = $1 AND session = $2 AND run = $3
               AND COALESCE(hidden, '') <> 'undone' ORDER BY id""",
            self.profile,
            session,
            run,
        )
        return [load_message(row["body"]) for row in rows]

    async def undo(self, tx: Transaction, session: int, run: str) -> None:
        # A summary that covers the run goes with it, which brings back the other originals.
        await tx.execute(
            """DELETE FROM checkpoints WHERE profile = $1 AND session = $2 AND cut >= (
                   SELECT MIN(id) FROM messages
                   WHERE profile = $1 AND session = $2 AND run = $3 AND hidden IS NULL
               )""",
            *(self.profile, session, run),
        )
        await tx.execute(
            """UPDATE messages SET hidden = 'undone'
               WHERE profile = $1 AND session = $2 AND run = $3""",
            *(self.profile, session, run),
        )

    async def erase_undone(self, tx: Transaction, session: int) -> set[str]:
        """Delete the undone messages, and name their runs. An empty one marks each run's place."""
        ours = (self.profile, session)
        rows = await tx.all(
            """DELETE FROM messages WHERE profile = $1 AND session = $2 AND hidden = 'undone'
               AND body <> $3 RETURNING run, at""",
            *(*ours, _ERASED),
        )
        for run, at in {row["run"]: row["at"] for row in rows}.items():
            await tx.execute(
                """INSERT INTO messages (profile, session, run, body, hidden, at)
                   VALUES ($1, $2, $3, $4, 'undone', $5)""",
                *(*ours, run, _ERASED, at),
            )
        first = await tx.value(
            """SELECT body FROM messages WHERE profile = $1 AND session = $2
               AND body LIKE '%"role":"user"}' AND body NOT LIKE '%"at":null%'
               ORDER BY id LIMIT 1""",
            *ours,
        )
        title = _title([load_message(first)] if first else [])
        await tx.execute(
            "UPDATE sessions SET title = $3 WHERE profile = $1 AND id = $2", *ours, title
        )
        return {row["run"] for row in rows}


def _said(messages: Iterable[Message]) -> list[UserMessage]:
    return [m for m in messages if isinstance(m, UserMessage) and m.at is not None]


def _title(messages: Sequence[Message]) -> str:
    """Empty until a person speaks, so that a report does not take the place of a title."""
    if not (said := _said(messages)):
        return ""
    return " ".join(said[0].text.split())[:TITLE_LENGTH] or "(untitled)"
