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
_RUN = "'task:' || id || ':' || step"
# In each lane of each profile, those that have begun come first. One that waits for a person gives
# up its place; if it waits for anything else, so would the next.
_IN_LINE = f"""
    SELECT id, lane, person, place FROM (
        SELECT id, lane, tasks.person, parked.state AS parked, ROW_NUMBER() OVER (
            PARTITION BY tasks.profile, lane ORDER BY tasks.state = 'ready', id
        ) AS place FROM tasks LEFT JOIN parked ON run = {_RUN}
        WHERE tasks.state IN ('ready', 'running', 'review') AND {IN_A_RUNNING_GOAL}
        AND (run IS NULL OR parked.state <> 'waiting' OR waits_for <> 'approval')
    ) AS line WHERE place <= $1 AND COALESCE(parked, '') <> 'waiting'
    UNION ALL SELECT id, lane, person, 0 FROM tasks WHERE state = 'dropped'
    UNION ALL SELECT id, lane, tasks.person, 0 FROM parked JOIN tasks ON run = {_RUN}
    WHERE parked.state = 'stopped'"""


class Ticket(NamedTuple):
    task: int
    lane: str
    person: str

    def __str__(self) -> str:
        return str(self.task)


async def waiting(db: Queries, lanes: Mapping[str, Lane]) -> list[Ticket]:
    """As many as each lane has room for, those at work included, and those to be cleared up."""
    tickets = []
    for row in await db.all(_IN_LINE, max(lane.concurrency for lane in lanes.values())):
        lane = row["lane"] if row["lane"] in lanes else GENERAL
        if row["place"] <= lanes[lane].concurrency:
            tickets.append(Ticket(row["id"], lane, row["person"]))
    return list(dict.fromkeys(tickets))
