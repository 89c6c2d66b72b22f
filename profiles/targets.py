"""Where reports go: delivery targets, and the home channels that are their default."""

from profiles.errors import HermesError
from profiles.household import Household
from profiles.identity import Address
from profiles.people import TERMINAL
from profiles.profile import OWNERS_PROFILE
from profiles.store.database import Transaction


async def set_home_channel(tx: Transaction, person: str, address: Address) -> None:
    await tx.execute(
        """INSERT INTO home_channels (profile, platform, address) VALUES ($1, $2, $3)
           ON CONFLICT (profile, platform) DO UPDATE SET address = $3""",
        *(person, address.platform, str(address)),
    )


async def home_channels(household: Household, person: str) -> dict[str, Address]:
    """By platform. The settings give the owner's, and /sethome overrides them."""
    configured = {
        name: f"{name}:{section.home_channel}"
        for name, section in household.settings.platforms.items()
        if section.home_channel and person == OWNERS_PROFILE
    }
    rows = await household.db.all("SELECT * FROM home_channels WHERE profile = $1", person)
    chosen = configured | {row["platform"]: row["address"] for row in rows}
    return {name: Address.parse(address) for name, address in chosen.items()}


async def resolve_target(household: Household, person: str, target: str) -> Address:
    """`platform:chat[:thread]`, or a platform's name for the person's home channel there."""
    platform = target.partition(":")[0].strip().lower()
    sections = household.settings.platforms
    if platform not in (*sections, TERMINAL):
        raise HermesError(
            f"{target!r} is not a target. Write platform:chat, with one of {', '.join(sections)}."
        )
    if platform in sections and not sections[platform].bot_token:
        raise HermesError(f"{platform} is not set up. Set {platform.upper()}_BOT_TOKEN first.")
    if ":" in target:
        return Address.parse(target)
    if home := (await home_channels(household, person)).get(platform):
        return home
    raise HermesError(
        f"There is no home channel on {platform}. Send /sethome in a chat there, "
        f"or name the chat as {platform}:CHAT."
    )
