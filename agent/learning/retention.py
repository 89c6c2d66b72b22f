"""Forgetting the records of old runs, and what was found in them."""

import logging

from agent.learning.records import LEARNED_TOPIC
from profiles.household import Household
from profiles.store.database import StoreError
from profiles.store.outbox import DAY

log = logging.getLogger(__name__)


async def expire_daily(household: Household) -> None:
    db, clock = household.db, household.clock
    while True:
        oldest = clock.now() - household.settings.learning.keep_days * DAY
        try:
            # Records are in order of time, so the first says whether there is anything to do.
            first = await db.value("SELECT started_at FROM records ORDER BY id LIMIT 1")
            if first is not None and first < oldest:
                async with db.transaction() as tx:
                    await tx.execute("DELETE FROM records WHERE started_at < $1", oldest)
                    await tx.execute("DELETE FROM findings WHERE found_at < $1", oldest)
                    await tx.execute("DELETE FROM drafts WHERE began_at < $1", oldest)
                    tx.signal(LEARNED_TOPIC)
        except StoreError as error:
            log.error("%s", error)
        await clock.sleep(DAY)
