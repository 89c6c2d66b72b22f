"""The reader of hermes-agent's state.db: the conversations, and whose chat each was."""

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
from hermes.ops.importer.report import Damaged, ImportReport
from hermes.ops.importer.source import SourceHome, as_dict, as_text
from profiles.people.identity import Address

COPY_ATTEMPTS = 5
Record = dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """The chat and the user that a conversation or a job came from."""

    address: Address
    user: str
    name: str
    title: str
    private: bool | None  # None where the source does not say

    @classmethod
    def of(cls, raw: Record) -> Self:
        platform, chat, thread, user, kind = (
            as_text(raw.get(key))
            for key in ("platform", "chat_id", "thread_id", "user_id", "chat_type")
        )
        if platform == "discord" and thread and raw.get("parent_chat_id"):
            chat = as_text(raw["parent_chat_id"])
        private = kind == "dm" if kind else None
        if platform == "telegram" and chat:
            private = not chat.startswith("-")
            user = chat if private else user
        elif platform == "slack" and chat:
            private = chat.startswith("D")  # a DM of several people is a group
        name, title = as_text(raw.get("user_name")), as_text(raw.get("chat_name"))
        return cls(Address(platform, chat, thread), user, name, "" if private else title, private)

    @property
    def account(self) -> str:
        return f"{self.address.platform}:{self.user}"


@dataclass(frozen=True)
class Conversation:
    """One of hermes-agent's sessions."""

    id: str
    title: str
    origin: Origin
    live: bool  # the one that its chat was in


class StateDatabase:
    """A copy of state.db. It is empty until `load`, and stays so if the file is unusable."""

    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self._db: sqlite3.Connection | None = None

    def messages(self, conversation: Conversation, after: int) -> list[Record]:
        statement = "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id"
        return self._rows(statement, conversation.id, after)

    def load(self, db: sqlite3.Connection, source: SourceHome) -> None:
        self._db = db
        routes = list(source.json("sessions/sessions.json").values())
        with contextlib.suppress(Damaged):  # older homes have only the file
            rows = self._rows("SELECT entry_json FROM gateway_routing")
            routes = [parse_json(row["entry_json"]) for row in rows] or routes
        live = {
            as_text(each.get("session_id")): each.get("origin") for each in map(as_dict, routes)
        }
        origins: dict[str, Record] = {}
        for row in self._rows("SELECT * FROM sessions ORDER BY started_at"):
            name = as_text(row.get("id"))
            # A session that continues a compressed one may name its chat only through that.
            origin = origins.get(as_text(row.get("parent_session_id")), {})
            for raw in (live.get(name), parse_json(row.get("origin_json")), row):
                origin = origin | {key: value for key, value in as_dict(raw).items() if value}
            origins[name] = origin = origin | {"platform": row.get("source")}
            title = clean(as_text(row.get("title")))
            self.conversations.append(Conversation(name, title, Origin.of(origin), name in live))

    def _rows(self, statement: str, *values: object) -> list[Record]:
        try:
            return [dict(row) for row in self._db.execute(statement, values)] if self._db else []
        except sqlite3.Error as error:
            raise Damaged(f"The database is damaged: {error}.") from None


@contextlib.contextmanager
def opened_state(source: SourceHome, report: ImportReport) -> Iterator[StateDatabase]:
    """A copy is read, since SQLite writes beside a database even to read its log."""
    state = StateDatabase()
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


def parse_json(text: object) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return clean(json.loads(as_text(text)))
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
