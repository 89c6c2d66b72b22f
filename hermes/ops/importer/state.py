"""Reading state.db: the conversations, and whose chat each was."""

import contextlib
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agent.providers.replies import clean
from hermes.ops.importer.report import Damaged, Report
from hermes.ops.importer.source import Source, mapping, words
from profiles.people.identity import Address

COPY_ATTEMPTS = 5
Record = dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """Where something was said, and by whom."""

    address: Address
    user: str
    name: str
    title: str
    private: bool | None  # None where the source does not say

    @classmethod
    def of(cls, given: Record) -> Self:
        platform, chat, thread, user, kind = (
            words(given.get(key))
            for key in ("platform", "chat_id", "thread_id", "user_id", "chat_type")
        )
        if platform == "discord" and thread and given.get("parent_chat_id"):
            chat = words(given["parent_chat_id"])
        private = kind == "dm" if kind else None
        if platform == "telegram" and chat:
            private = not chat.startswith("-")
            user = chat if private else user
        elif platform == "slack" and chat:
            private = chat.startswith("D")  # a DM of several people is a group
        name, title = words(given.get("user_name")), words(given.get("chat_name"))
        return cls(Address(platform, chat, thread), user, name, "" if private else title, private)

    @property
    def account(self) -> str:
        return f"{self.address.platform}:{self.user}"


@dataclass(frozen=True)
class Conversation:
    id: str
    title: str
    origin: Origin
    live: bool  # the one that its chat was in


class State:
    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self._db: sqlite3.Connection | None = None

    def messages(self, conversation: Conversation, after: int) -> list[Record]:
        statement = "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id"
        return self._rows(statement, conversation.id, after)

    def load(self, db: sqlite3.Connection, source: Source) -> None:
        self._db = db
        routes = list(source.json("sessions/sessions.json").values())
        with contextlib.suppress(Damaged):  # older homes have only the file
            rows = self._rows("SELECT entry_json FROM gateway_routing")
            routes = [decoded(row["entry_json"]) for row in rows] or routes
        live = {words(each.get("session_id")): each.get("origin") for each in map(mapping, routes)}
        origins: dict[str, Record] = {}
        for row in self._rows("SELECT * FROM sessions ORDER BY started_at"):
            name = words(row.get("id"))
            # A session that continues a compressed one may name its chat only through that.
            origin = origins.get(words(row.get("parent_session_id")), {})
            for given in (live.get(name), decoded(row.get("origin_json")), row):
                origin = origin | {key: value for key, value in mapping(given).items() if value}
            origins[name] = origin = origin | {"platform": row.get("source")}
            title = clean(words(row.get("title")))
            self.conversations.append(Conversation(name, title, Origin.of(origin), name in live))

    def _rows(self, statement: str, *values: object) -> list[Record]:
        try:
            return [dict(row) for row in self._db.execute(statement, values)] if self._db else []
        except sqlite3.Error as error:
            raise Damaged(f"The database is damaged: {error}.") from None


@contextlib.contextmanager
def opened_state(source: Source, report: Report) -> Iterator[State]:
    """A copy is read, since SQLite writes beside a database even to read its log."""
    state = State()
    with contextlib.ExitStack() as stack:
        with report.attempt(source.label("state.db")):
            if (source.root / "state.db").exists():
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                _copy(source.root, folder)
                db = stack.enter_context(contextlib.closing(sqlite3.connect(folder / "state.db")))
                db.row_factory = sqlite3.Row
                db.text_factory = lambda data: data.decode(errors="replace")
                state.load(db, source)
        yield state


def decoded(text: object) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return clean(json.loads(words(text)))
    return None


def _copy(root: Path, folder: Path) -> None:
    def stamps() -> dict[str, tuple[int, int]]:
        files = (root / name for name in ("state.db", "state.db-wal"))
        return {f.name: (f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.exists()}

    for _ in range(COPY_ATTEMPTS):
        (folder / "state.db-wal").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            for name in (before := stamps()):
                shutil.copyfile(root / name, folder / name)
            if stamps() == before:
                return
    raise Damaged("It keeps changing. Stop hermes-agent, and import again.")
