"""Which tasks a worker may take now."""

from collections.abc import Mapping

from agent.work.flow import IN_A_RUNNING_GOAL
from agent.work.lanes import GENERAL
from profiles.settings.work import Lane
from profiles.store.database import Queries

# In each lane of each profile, those that have begun come first.
_IN_LINE = f"""
    SELECT * FROM (
        SELECT id, profile, lane, state, ROW_NUMBER() OVER (
            PARTITION BY profile, lane ORDER BY state = 'ready', id
        ) AS place FROM tasks WHERE state IN ('ready', 'running', 'review') AND {IN_A_RUNNING_GOAL}
    ) AS line WHERE place <= $1
    UNION ALL SELECT id, profile, lane, state, 0 FROM tasks WHERE state = 'dropped'"""


async def waiting(db: Queries, lanes: Mapping[str, Lane]) -> list[int]:
    """As many as each lane has room for, those at work included, and those to be cleared up."""
    found = await db.all(_IN_LINE, max(lane.concurrency for lane in lanes.values()))
    return [
        row["id"]
        for row in found
        if row["place"] <= lanes.get(row["lane"], lanes[GENERAL]).concurrency
    ]
