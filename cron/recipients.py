"""The people whom a request for a job names: whom it is delivered to, and whom it pings."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from agent.safety import pings
from agent.turn import Turn
from profiles.content import Mention
from profiles.context import HomeContext
from profiles.people.contacts import plain_name
from profiles.people.targets import HERE, reachable_targets


async def with_people(ctx: HomeContext, turn: Turn, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The job's fields, with the users whom the asker meant by the names in them."""
    exact = dict(fields)
    if fields.get("deliver"):
        exact["deliver"] = [pings.exact_target(turn, each) for each in fields["deliver"]]
    if fields.get("text") and (ping := await pings.named_in_request(ctx, turn, fields["text"])):
        exact["ping"] = asdict(ping)
    return exact


async def in_words(ctx: HomeContext, turn: Turn, fields: Mapping[str, Any]) -> str:
    """Who will get a new job's message, which its chats' ids do not tell the model."""
    who, ping = turn.identity, Mention(**fields["ping"]) if "ping" in fields else None
    if not (ping or fields.get("deliver")):
        return ""
    targets = await reachable_targets(ctx, who, fields.get("deliver") or HERE[:1], offline=True)
    text = await pings.in_words(ctx, who.person, targets, ping)
    for address in targets:
        if recipient := await ctx.contacts.recipient_at(who.person, address):
            text += f" {await ctx.contacts.name_of(recipient)} gets it in private."
    if ping and who.private and targets == [who.address]:
        name = plain_name(ping.name)
        text += f' {name} does not get it. If {name} should, update it with deliver "@{name}".'
    return text
