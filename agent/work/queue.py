"""Which tasks a worker may take now."""

from collections.abc import Mapping
from typing import NamedTuple

from agent.work.lanes import GENERAL
from profiles.settings.work import Lane
from profiles.store.database import Queries

TASKS_TOPIC = "tasks"
IN_A_RUNNING_GOAL = (
    "(goal IS NULL OR EXISTS (SELECT 1 FROM goals g WHERE g.id = goal AND g.state = 'running'))"
)
# In each lane of each profile, those that have begun come first.
_IN_LINE = f"""
    SELECT * FROM (
        SELECT id, lane, ROW_NUMBER() OVER (
            PARTITION BY profile, lane ORDER BY state = 'ready', id
        ) AS place FROM tasks WHERE state IN ('ready', 'running', 'review') AND {IN_A_RUNNING_GOAL}
    ) AS line WHERE place <= $1
    UNION ALL SELECT id, lane, 0 FROM tasks WHERE state = 'dropped'"""


class Ticket(NamedTuple):
    task: int
    lane: str

    def __str__(self) -> str:
        return str(self.task)


async def waiting(db: Queries, lanes: Mapping[str, Lane]) -> list[Ticket]:
    """As many as each lane has room for, those at work included, and those to be cleared up."""
    tickets = []
    for row in await db.all(_IN_LINE, max(lane.concurrency for lane in lanes.values())):
        lane = row["lane"] if row["lane"] in lanes else GENERAL
        if row["place"] <= lanes[lane].concurrency:
            tickets.append(Ticket(row["id"], lane))
    return tickets
