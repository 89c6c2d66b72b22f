"""Delivery targets, and the home channels that are their default."""

import re
from collections.abc import Sequence

from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.people import chats
from profiles.people.directory import TERMINAL
from profiles.people.identity import Address, Identity
from profiles.profile import OWNERS_PROFILE
from profiles.store.database import Transaction

HERE = ("origin", "here")
_CHAT_ID = re.compile(r"-?\d+|[A-Z][A-Z0-9]*\d[A-Z0-9]*|[CDGU][A-Z]{8,}|@\w+")


async def set_home_channel(tx: Transaction, person: str, address: Address) -> None:
    await tx.execute(
        """INSERT INTO home_channels (profile, platform, address) VALUES ($1, $2, $3)
           ON CONFLICT (profile, platform) DO UPDATE SET address = $3""",
        person,
        address.platform,
        str(address),
    )


async def move_home_channels(tx: Transaction, old: Address, new: Address) -> None:
    await tx.execute("UPDATE home_channels SET address = $2 WHERE address = $1", str(old), str(new))


async def home_channels(ctx: HomeContext, person: str) -> dict[str, Address]:
    """By platform. The settings give the owner's, and /sethome overrides them."""
    configured = {
        name: f"{name}:{section.home_channel}"
        for name, section in ctx.settings.platforms.items()
        if section.home_channel and person == OWNERS_PROFILE
    }
    rows = await ctx.db.all("SELECT * FROM home_channels WHERE profile = $1", person)
    homes = {name: Address.parse(address) for name, address in configured.items()}
    for address in (Address.parse(row["address"]) for row in rows):
        if not await ctx.people.is_someone_elses_chat(person, address):
            homes[address.platform] = address
    return {name: ctx.people.current(address) for name, address in homes.items()}


async def resolve_target(ctx: HomeContext, person: str, target: str) -> Address:
    """`platform:chat[:thread]`, or a platform's name for the person's home channel there."""
    platform = target.partition(":")[0].strip().lower()
    sections = ctx.settings.platforms
    if platform not in (*sections, TERMINAL):
        raise HermesError(
            f"{target!r} is not a target. Write platform:chat, with one of {', '.join(sections)}."
        )
    ours = sections.keys() - ctx.settings.extensions.platforms.keys()
    if platform in ours and not sections[platform].bot_token:
        raise HermesError(f"{platform} is not set up. Set {platform.upper()}_BOT_TOKEN first.")
    await ctx.people.catch_up_on_moved_chats()
    if ":" in target:
        return ctx.people.current(Address.parse(target))
    if home := (await home_channels(ctx, person)).get(platform):
        return home
    raise HermesError(
        f"There is no home channel on {platform}. Send /sethome in a chat there, "
        f"or name the chat as {platform}:CHAT."
    )


async def reachable_targets(
    ctx: HomeContext, identity: Identity, targets: Sequence[str], *, offline: bool = False
) -> list[Address]:
    """Also takes `origin`, `home` and names such as `#eng`, and refuses what is out of reach.

    `offline` leaves out asking the platforms whether the person is still there.
    """
    addresses: list[Address] = []
    for target in map(str.strip, targets):
        for address in await _addresses(ctx, identity, target):
            if not await ctx.people.was_seen(identity, address):
                raise HermesError(
                    f"You can deliver only to chats in which I have seen you, and {address} is "
                    "not one. Write to me there first."
                )
            if not (offline or await ctx.audiences.may_reach(identity, address)):
                raise HermesError(
                    f"You can deliver only to chats that you are in, and {address.platform} does "
                    f"not list you in {address}."
                )
            addresses.append(address)
    return list(dict.fromkeys(addresses))


async def _addresses(ctx: HomeContext, identity: Identity, target: str) -> list[Address]:
    if target.lower() in HERE:
        return [identity.address]
    if target.lower() == "home":
        if homes := await home_channels(ctx, identity.person):
            return list(homes.values())
        raise HermesError(
            "There is no home channel to deliver to. Name a target as platform:chat, "
            "or send /sethome in a chat."
        )
    platform, colon, rest = (piece.strip() for piece in target.partition(":"))
    platform = platform.lower()
    if platform not in (*ctx.settings.platforms, TERMINAL):
        return [await by_title(ctx, identity, target, None)]
    if colon and platform != TERMINAL and not _CHAT_ID.fullmatch(rest.partition(":")[0].strip()):
        return [await by_title(ctx, identity, rest, platform)]
    return [await resolve_target(ctx, identity.person, target)]


async def by_title(
    ctx: HomeContext, identity: Identity, title: str, platform: str | None
) -> Address:
    named = (
        chat.address
        for chat in await chats.groups(ctx.db, platform)
        if chat.title and chat.title.lstrip("#").casefold() == title.lstrip("#").casefold()
    )
    # A chat out of reach gets the same answer as none, so that its name is not given away.
    found = [each for each in named if await ctx.people.was_seen(identity, each)]
    if len(found) > 1:
        raise HermesError(f"Which {title}: {' or '.join(map(str, found))}?")
    if not found:
        raise HermesError(
            f"{title!r} is not a target: I have seen you in no chat of that name. "
            "Write to me there first, or give it as platform:chat."
        )
    return found[0]
