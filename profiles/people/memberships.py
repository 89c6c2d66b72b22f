"""Memberships: the groups that a person is in now. An owner's rights add none."""

from collections.abc import Callable
from dataclasses import dataclass

from profiles.base.errors import HermesError, Unreachable
from profiles.people import chats
from profiles.people.audiences import Audiences
from profiles.people.chats import KnownChat
from profiles.people.directory import TERMINAL, People
from profiles.people.group_chats import GroupChats
from profiles.people.identity import Address, Identity, Role
from profiles.store.database import Queries


@dataclass(frozen=True)
class Memberships:
    """The check of which groups a person is in, and whether two people share one."""

    db: Queries
    people: People
    audiences: Audiences
    group_chats: GroupChats

    async def groups_of(
        self, person: str, wanted: Callable[[KnownChat], bool] = lambda _: True
    ) -> list[KnownChat]:
        """Raises HermesError if a platform cannot be asked."""
        found = await self.group_chats.find(as_member(person), wanted)
        return [each for each in found if await self.audiences.is_in(person, each.address)]

    async def profile_for(self, person: str, group: KnownChat) -> str:
        """The profile that answers in a group from `groups_of`, if the person is still in it."""
        await self.group_chats.remember(as_member(person), group)
        await self.audiences.refresh(group.address)
        if not await self.audiences.is_in(person, group.address):
            raise HermesError("You can use only the files of groups that you are in.")
        return await self.people.group_profile(group.address)

    async def share_a_group(self, one: str, other: str) -> bool:
        """Raises Unreachable. The groups in which both were seen come first, as that is cheap."""
        outage = None
        for group in await chats.groups(self.db):
            try:
                if await self._are_in(group.address, one, other):
                    return True
            except Unreachable as error:
                outage = error
        if outage:
            raise outage
        ours = {each.address for each in await self.groups_of(one)}
        shared = await self.groups_of(other, lambda chat: chat.address in ours) if ours else []
        for person in (one, other) if shared else ():
            await self.group_chats.remember(as_member(person), shared[0])
        return bool(shared)

    async def _are_in(self, group: Address, *people: str) -> bool:
        return (
            self.group_chats.is_allowed(group)
            and all([await self.people.was_seen(as_member(each), group) for each in people])
            and all([await self.audiences.is_in(each, group) for each in people])
        )


def as_member(person: str) -> Identity:
    return Identity(person, person, Role.MEMBER, person, Address(TERMINAL, ""))
