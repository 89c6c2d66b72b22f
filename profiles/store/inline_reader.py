"""Short reads of SQLite, made in the event loop's own thread.

A turn makes some twenty, and a trip to another thread costs ten times as much as one of them.
In WAL mode a read waits for no writer, and one that proves long is interrupted.
"""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

SECONDS = 0.005  # also enough to load the schema
STEPS_BETWEEN_CHECKS = 200


class InlineReader:
    """A read-only connection that gives up on any query that is not quick."""

    def __init__(self, path: Path) -> None:
        self._deadline = 0.0
        self._connection = sqlite3.connect(path, timeout=0, isolation_level=None)
        self._connection.row_factory = sqlite3.Row
        self._connection.execute("PRAGMA query_only = ON")
        self._connection.set_progress_handler(self._is_late, STEPS_BETWEEN_CHECKS)

    def read(self, statement: str, values: Sequence[object]) -> list[sqlite3.Row] | None:
        """None if it would wait, takes long or fails: the thread then runs it, and reports."""
        self._deadline = time.perf_counter() + SECONDS
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error:
            return None

    def close(self) -> None:
        self._connection.close()

    def _is_late(self) -> bool:
        return time.perf_counter() > self._deadline
