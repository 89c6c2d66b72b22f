"""/decline and /accept."""

from functools import partial

from gateway.commands.registry import Command, CommandCall, ModelUse, Response
from profiles.base.errors import HermesError
from profiles.content import Button
from profiles.context import HomeContext
from profiles.people import declines
from profiles.people.contacts import is_called
from profiles.store import outbox
from profiles.store.database import Transaction


def decline_commands(ctx: HomeContext) -> list[Command]:
    return [
        Command(
            "decline",
            "Stop someone's messages and reminders",
            partial(_decline, ctx),
            private_only=True,
            model_use={"": ModelUse.READ_UNTRUSTED, "*": ModelUse.CHANGE},
        ),
        Command(
            "accept",
            "Take someone's messages again",
            partial(_accept, ctx),
            private_only=True,
            model_use={"*": ModelUse.CONFIRM},
        ),
    ]


async def _decline(ctx: HomeContext, call: CommandCall) -> str | Response:
    who, name = call.turn.identity, call.arguments
    if not name:
        return await _listing(ctx, who.person)
    senders = await outbox.senders_to(ctx.db, who.address)
    if not (found := await _among(ctx, senders, name)):
        contact = await ctx.contacts.as_contact(name)  # as a choice below names them
        wanted = f"@{contact.account}" if contact else name
        found = [each.person for each in await ctx.contacts.find(who, wanted)]
    sender = await _the_one(
        ctx,
        [each for each in found if each != who.person],
        "/decline",
        "Nobody of that name has written to you, or shares a group with you.",
    )
    accounts, shown = (
        await ctx.contacts.accounts_of(sender),
        await ctx.contacts.look_up_name(sender),
    )

    async def write(tx: Transaction) -> None:
        await declines.add(tx, who.person, accounts)

    text = (
        f"I will pass on no more messages, reminders or pings from {shown}, who is told so "
        f"when one is refused. To take this back, send `/accept {shown}`."
    )
    return Response(text, buttons=[Button("Undo", f"/accept {sender}")], write=write)


async def _accept(ctx: HomeContext, call: CommandCall) -> str | Response:
    person = call.turn.identity.person
    if not call.arguments:
        return await _listing(ctx, person)
    found = await _among(ctx, await _declined(ctx, person), call.arguments)
    sender = await _the_one(ctx, found, "/accept", "You have declined nobody of that name.")
    accounts = await ctx.contacts.accounts_of(sender)

    async def write(tx: Transaction) -> None:
        await declines.remove(tx, person, accounts)

    shown = await ctx.contacts.look_up_name(sender)
    return Response(f"I will pass on messages and reminders from {shown} again.", write=write)


async def _listing(ctx: HomeContext, person: str) -> str:
    if not (
        names := [await ctx.contacts.look_up_name(each) for each in await _declined(ctx, person)]
    ):
        return "You have declined nobody. To stop someone's messages, send `/decline NAME`."
    return f"You have declined: {', '.join(names)}. To take one back, send `/accept NAME`."


async def _declined(ctx: HomeContext, person: str) -> list[str]:
    accounts = await declines.accounts(ctx.db, person)
    holders = [await ctx.people.find_by_account(each) for each in accounts]
    return sorted({each.id for each in holders if each})


async def _among(ctx: HomeContext, people: list[str], name: str) -> list[str]:
    """A button names the person by their profile."""
    if name in people:
        return [name]
    wanted = name.removeprefix("@")
    return [each for each in people if is_called(await ctx.contacts.look_up_name(each), wanted)]


async def _the_one(ctx: HomeContext, found: list[str], command: str, nobody: str) -> str:
    if not found:
        raise HermesError(nobody)
    if len(found) > 1:
        choices = [
            f"`{command} {each}` for {await ctx.contacts.look_up_name(each)}" for each in found
        ]
        raise HermesError(f"Which one? Send {' or '.join(choices)}.")
    return found[0]
