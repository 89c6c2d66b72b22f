"""Messages sent to a chat from outside its turns, with a note of each in that chat's history."""

import uuid
from dataclasses import replace

from agent.history.store import NOTE_RUN, History, delete_note
from agent.messages import UserMessage
from profiles.base.text import valid_unicode
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.profile import Profile
from profiles.store.database import Transaction
from profiles.store.outbox import OutboxMessage

MAX_NOTE_CHARACTERS = 16_000


async def post(
    ctx: HomeContext,
    tx: Transaction,
    address: Address,
    message: OutboxMessage,
    *,
    source: str,
    key: str = "",
    untrusted: bool = False,
    sender: str = "",
) -> bool:
    """Queue a message and note it in that chat's history, unless its `key` was used before.

    `source` names the sender to the model, such as "the job Morning news". The note is untrusted
    if `untrusted` says so, or if `message.profile` is not the profile that answers in that chat.
    A message to a group is sent only if the person `sender` is then still in it.
    """
    name = await ctx.people.profile_at(address)
    if sender and name and not ctx.people.is_personal(name):
        message, key = replace(message, sender=sender), key or uuid.uuid4().hex
    if not await ctx.outbox.add(tx, address, message, key):
        return False
    if name:
        # Read in the transaction, in which an earlier message may have begun the session.
        history, now = History(tx, Profile(name, ctx.home)), ctx.clock.now()
        session = await history.current(address) or await history.begin(tx, address, now)
        text = _note(ctx, message, source)
        note = UserMessage(text, untrusted=untrusted or message.profile != name)
        await history.append(tx, session, NOTE_RUN + (key or uuid.uuid4().hex), [note], now)
    return True


async def withdraw_note(ctx: HomeContext, address: Address, key: str) -> None:
    """Delete the note of a message that will not be sent after all."""
    await delete_note(ctx.db, await ctx.people.profile_at(address), key)


def _note(ctx: HomeContext, message: OutboxMessage, source: str) -> str:
    files = "".join(f"\n[File: {file.name}]" for file in message.files)
    text = f"[Sent to this chat by {source}. It is not a request.]\n{message.text}{files}"
    text = ctx.redact(valid_unicode(text))
    if len(text) > MAX_NOTE_CHARACTERS:
        return f"{text[:MAX_NOTE_CHARACTERS]}\n[The chat has the rest.]"
    return text
