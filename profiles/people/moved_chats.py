"""Groups whose id has changed, as a Telegram group's does when it becomes a supergroup.

The group keeps its profile. Settings and jobs are files of people's own, and may go on naming the
old id: `People.current` leads from that to the new one.
"""

import asyncio
import logging

from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.lifecycle import operations
from profiles.people import chats, targets
from profiles.people.directory import Person
from profiles.people.identity import Address, Role
from profiles.people.profile_names import own_group_profile
from profiles.profile import PROFILES_TOPIC
from profiles.store.database import StoreError, Transaction
from profiles.store.outbox import OutboxMessage

log = logging.getLogger(__name__)


async def follow(ctx: HomeContext, old: Address, new: Address) -> None:
    """Note that a group has moved. A platform may say so more than once."""
    if ctx.people.current(old) != old or not await _is_known(ctx, old):
        return
    try:
        async with ctx.db.transaction() as tx:
            if await move(ctx, tx, old, new):
                await _merge_newer_profile(ctx, tx, old, new)
    except StoreError:
        raise
    except HermesError as error:  # the next send to the old id brings it up again
        log.warning("%s is now %s, and cannot be moved yet: %s", old, new, error)
    await ctx.people.load_moved_chats()


async def move(ctx: HomeContext, tx: Transaction, old: Address, new: Address) -> bool:
    """False if it has been done before.

    Messages queued for the old id stay in its queue, and in order: the adapter forwards them.
    """
    if not await chats.note_move(tx, old, new):
        return False
    await targets.move_home_channels(tx, old, new)
    for data in ctx.data:
        await data.move_chat(tx, old, new)
    tx.signal(PROFILES_TOPIC)
    return True


async def _is_known(ctx: HomeContext, chat: Address) -> bool:
    """Anyone can add the bot to a group, which is no reason to keep a row."""
    section = ctx.settings.platforms[chat.platform]
    if chat.chat in (*section.allowed_groups, *section.channels, section.home_channel):
        return True
    return await chats.is_known(ctx.db, chat)


async def _merge_newer_profile(
    ctx: HomeContext, tx: Transaction, old: Address, new: Address
) -> None:
    """If the move was missed at the time, the new id has filled a profile of its own since."""
    people, newer = ctx.people, own_group_profile(new)
    if people.channel(new).profile or not await asyncio.to_thread(
        (ctx.home.profiles / newer).is_dir
    ):
        return
    kept = Person(people.channel(old).profile or own_group_profile(old), Role.MEMBER)
    remarks = await operations.merge(ctx, tx, newer, kept, asking=0)
    text = "I have found this group's memory, history and files from before its id changed."
    await ctx.outbox.add(tx, new, OutboxMessage(text="\n".join([text, *remarks]), profile=kept.id))
