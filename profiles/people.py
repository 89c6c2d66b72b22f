"""Who may use the bot, with which rights and which profile."""

import re
from dataclasses import dataclass

from profiles.identity import Address, Identity, Role
from profiles.profile import OWNERS_PROFILE
from profiles.settings.platforms import ChannelSettings
from profiles.settings.schema import Settings
from profiles.store.database import Database

# Only the home's own user can reach this platform. Its chats are named after profiles.
TERMINAL = "terminal"


@dataclass(frozen=True, slots=True)
class Person:
    id: str  # the name of their private profile
    role: Role


@dataclass(frozen=True, slots=True)
class Account:
    platform: str
    user: str
    direct_chat: str | None  # unknown until they have written in private


def _profile_name(*pieces: str) -> str:
    return re.sub(r"[^a-z0-9-]", "_", "-".join(pieces).lower())


class People:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings

    async def find(self, platform: str, user: str) -> Person | None:
        """The person behind an account, or None for a stranger."""
        if platform == TERMINAL or f"{platform}:{user}" in self._settings.owners:
            return Person(OWNERS_PROFILE, Role.OWNER)
        section = self._settings.platforms[platform]
        if user in section.allowed_users or user in section.allowed_bots:
            return Person(_profile_name(platform, user), Role.MEMBER)
        return None

    async def get(self, person: str) -> Person | None:
        """The person with their present rights, or None if they have none left."""
        if person == OWNERS_PROFILE:
            return Person(person, Role.OWNER)
        return Person(person, Role.MEMBER) if await self.accounts(person) else None

    async def users_on(self, platform: str) -> list[str]:
        section = self._settings.platforms[platform]
        owners = (account.partition(":") for account in self._settings.owners)
        return [*(user for name, _, user in owners if name == platform), *section.allowed_users]

    async def accounts(self, person: str) -> list[Account]:
        """The person's accounts on chat platforms."""
        found = []
        for platform in self._settings.platforms:
            for user in await self.users_on(platform):
                if (holder := await self.find(platform, user)) and holder.id == person:
                    chat = await self._db.value(
                        "SELECT direct_chat FROM accounts WHERE platform = $1 AND user_id = $2",
                        *(platform, user),
                    )
                    found.append(Account(platform, user, chat))
        return found

    def channel(self, address: Address) -> ChannelSettings:
        """The operator's settings for a thread, or else for its chat."""
        section = self._settings.platforms.get(address.platform)
        channels = section.channels if section else {}
        thread = channels.get(f"{address.chat}:{address.thread}")
        return thread or channels.get(address.chat) or ChannelSettings()

    async def profile_at(self, address: Address) -> str | None:
        """The profile that answers in a chat, or None if the bot has not seen that chat."""
        platform, chat = address.platform, address.chat
        if platform == TERMINAL:
            return chat
        if user := await self._db.value(
            "SELECT user_id FROM accounts WHERE platform = $1 AND direct_chat = $2", platform, chat
        ):
            person = await self.find(platform, user)
            return person.id if person else None
        known = await self._db.one(
            "SELECT 1 FROM chats WHERE platform = $1 AND chat = $2 AND NOT private", platform, chat
        )
        return self._group_profile(address) if known else None

    async def may_reach(self, identity: Identity, address: Address) -> bool:
        """An owner reaches any chat; anyone else, those in which the bot has seen them."""
        if identity.role is Role.OWNER or address == identity.address:
            return True
        for account in await self.accounts(identity.person):
            if account.platform == address.platform and await self._db.one(
                "SELECT 1 FROM sightings WHERE platform = $1 AND user_id = $2 AND chat = $3",
                *(address.platform, account.user, address.chat),
            ):
                return True
        return False

    def identify(self, person: Person, name: str, address: Address, private: bool) -> Identity:
        if private:
            profile = address.chat if address.platform == TERMINAL else person.id
            return Identity(person.id, name, person.role, profile, address)
        # Everyone in a group can shape its context, so nobody has more than a member's rights.
        profile = self._group_profile(address)
        return Identity(person.id, name, Role.MEMBER, profile, address, private=False)

    def _group_profile(self, address: Address) -> str:
        own = _profile_name(address.platform, "group", address.chat)
        return self.channel(address).profile or own
