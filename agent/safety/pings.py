"""Pings. The asker's own words decide who is pinged, and the model's alone never do."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from agent.messages import ToolResult, UserMessage
from agent.safety import own_words
from agent.turn import Turn
from profiles.base.errors import HermesError
from profiles.content import Mention
from profiles.context import HomeContext
from profiles.people import chats
from profiles.people.contacts import is_called, plain_name
from profiles.people.identity import Address
from profiles.store.outbox import OutboxMessage

_AT_NAME = re.compile(r"(?<![\w/])@(\w+)")
_BROADCASTS = frozenset({"everyone", "here", "channel", "all"})
_NAMES_TRIED = 3
_PINGS = " It pings "


def clicked(turn: Turn) -> Sequence[Mention]:
    """Whom the asker mentioned in this request."""
    return _users([mention for each in turn.requests for mention in each.mentions])


def exact_target(turn: Turn, target: str) -> str:
    """A name that the asker clicked means that user, whoever else has the name."""
    if target.strip().startswith("#"):
        return target
    name = target.strip().removeprefix("@")
    fitting = [each for each in clicked(turn) or _clicked_before(turn) if each.name == name]
    if len(fitting) != 1 or fitting[0].user.startswith("@"):
        return target
    return f"@{fitting[0].platform}:{fitting[0].user}"


async def named_in_request(ctx: HomeContext, turn: Turn, text: str) -> Mention | None:
    """The one person to ping with a text that the model has written for this request."""
    if not turn.answers_message:
        return None
    found = clicked(turn)
    if len(found) != 1:  # or else the text settles it, also after a question such as "when?"
        found = [each for each in found or _clicked_before(turn) if is_called(text, each.name)]
    found = found or await _typed(ctx, turn, text)
    if len(found) != 1:
        return None
    [ping] = found
    if ping.user.startswith("@"):  # a decline is known by the id
        with contextlib.suppress(HermesError):
            if len(known := await ctx.contacts.find(turn.identity, ping.user, ping.platform)) == 1:
                return replace(ping, user=known[0].account.user)
    return ping


async def with_ping(
    ctx: HomeContext, sender: str, address: Address, message: OutboxMessage, ping: Mention | None
) -> OutboxMessage:
    """The message with the ping, if it is for a group and the user has not declined the sender."""
    if not (ping and await _fits(ctx, address, ping)) or await _has_declined(ctx, ping, sender):
        return message
    # The platform puts the name first, so the text need not.
    rest = re.sub(rf"^@?{re.escape(ping.name)}(?:[,:]\s*|\s+)", "", message.text, flags=re.I)
    is_address = message.text.startswith("@") or message.text[len(ping.name) :][:1] in (",", ":")
    return replace(message, ping=ping, text=rest if rest.strip() and is_address else message.text)


async def in_words(
    ctx: HomeContext, sender: str, targets: Sequence[Address], ping: Mention | None
) -> str:
    """Whether the ping will go out, for a tool's result."""
    if not (ping and any([await _fits(ctx, address, ping) for address in targets])):
        return ""
    if await _has_declined(ctx, ping, sender):
        return f" It pings nobody, since {plain_name(ping.name)} has declined pings from you."
    return f"{_PINGS}{plain_name(ping.name)}."


async def _fits(ctx: HomeContext, address: Address, ping: Mention) -> bool:
    return ping.platform == address.platform and await chats.is_known_group(ctx.db, address)


async def _has_declined(ctx: HomeContext, ping: Mention, sender: str) -> bool:
    person = await ctx.people.find(ping.platform, ping.user)
    return person is not None and await ctx.contacts.has_declined(person.id, sender)


def _clicked_before(turn: Turn) -> Sequence[Mention]:
    """Whom the asker mentioned in their message before, unless that has led to a ping already."""
    for message in reversed(turn.earlier):
        if isinstance(message, ToolResult) and _PINGS in message.text:
            break
        if isinstance(message, UserMessage) and message.at is not None:
            return _users(message.mentions) if message.author in ("", turn.identity.name) else ()
    return ()


def _users(mentions: Sequence[Mention]) -> list[Mention]:
    """Where any word after an @ counts as a username, so does @everyone."""
    return [each for each in dict.fromkeys(mentions) if each.user[1:].lower() not in _BROADCASTS]


async def _typed(ctx: HomeContext, turn: Turn, text: str) -> list[Mention]:
    """Contacts whose name the asker typed, where they or the model put an @ before it."""
    request = " ".join(map(own_words.typed, turn.requests))
    names = {name.casefold() for name in _AT_NAME.findall(f"{request} {text}")} - _BROADCASTS
    found = set()
    for name in sorted(each for each in names if is_called(request, each))[:_NAMES_TRIED]:
        with contextlib.suppress(HermesError):  # the text still goes out
            for each in await ctx.contacts.find(turn.identity, f"@{name}"):
                if ctx.contacts.can_ping(each.account.platform):
                    found.add(Mention(each.account.platform, each.account.user, each.name))
    return list(found)
