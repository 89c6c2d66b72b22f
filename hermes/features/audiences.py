"""Keeping each group's profile to the people who could read that group."""

import contextlib
import functools

from gateway.private_threads import PrivateThreads
from hermes.runtime.app import Core
from profiles.base.errors import HermesError
from profiles.context import Household
from profiles.people.audiences import KnowsAudience
from profiles.people.identity import Address

PAUSE_SECONDS = 5  # between chats, which leaves the platforms' rates to catching up


async def install(core: Core) -> None:
    household, audiences = core.household, core.household.audiences
    platforms = {name: link.platform for name, link in core.runner.links.items()}
    audiences.platforms = {n: p for n, p in platforms.items() if isinstance(p, KnowsAudience)}
    audiences.preparations.append(PrivateThreads(household, platforms).check)
    core.services.append(functools.partial(_note_quiet_groups, household))


async def _note_quiet_groups(household: Household) -> None:
    """Of groups that are older than the check, so that a change before their next use shows."""
    await household.clock.sleep(PAUSE_SECONDS)
    for row in await household.outlast(
        household.db.all,
        """SELECT platform, chat FROM chats WHERE NOT private
           EXCEPT SELECT platform, chat FROM audiences""",
    ):
        with contextlib.suppress(HermesError):  # its next use tries again
            await household.audiences.refresh(Address(row["platform"], row["chat"]))
        await household.clock.sleep(PAUSE_SECONDS)
