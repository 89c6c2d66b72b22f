"""Adding to the outbox, the one way out. Any layer may do it; the courier does the rest."""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from profiles.base.clock import Clock
from profiles.base.text import valid_unicode
from profiles.content import Button, File, Purpose
from profiles.people.identity import Address
from profiles.profile import OWNERS_PROFILE
from profiles.store.database import Transaction

PERSON = "person"  # the platform of a message that waits to be given a person's private chat
DAY = 86_400
_INSERT = """INSERT INTO outbox (key, platform, chat, thread, purpose, text, reply_to, buttons,
                                 file_name, profile, run, sender, queued_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
             ON CONFLICT (key) DO NOTHING RETURNING id"""


def outbox_topic(platform: str) -> str:
    return f"outbox:{platform}"


def privately(person: str) -> Address:
    """The person's private chat, on whichever of their platforms works."""
    return Address(PERSON, person)


@dataclass(frozen=True, kw_only=True)
class OutboxMessage:
    text: str = ""  # Markdown
    buttons: Sequence[Button] = ()
    files: Sequence[File] = ()
    purpose: Purpose = "notice"
    reply_to: str = ""
    profile: str = ""  # whose data it holds
    run: str = ""  # what produced it
    sender: str = ""  # the person who must still be in that chat when it is sent


class Outbox:
    def __init__(self, clock: Clock, redact: Callable[[str], str]) -> None:
        self._clock = clock
        self._redact = redact

    async def add(
        self, tx: Transaction, address: Address, outbox_message: OutboxMessage, key: str = ""
    ) -> bool:
        """Queue a letter, and say whether it is new: one with an earlier one's `key` is dropped."""
        key, is_unique, added = key or uuid.uuid4().hex, not key, bool(outbox_message.text.strip())
        if added and is_unique:  # nothing to ask, so it costs no trip of its own
            await tx.execute(_INSERT, *self._row(address, outbox_message, key, None))
        elif added:
            added = (
                await tx.one(_INSERT, *self._row(address, outbox_message, key, None)) is not None
            )
        for number, file in enumerate(outbox_message.files):
            values = self._row(address, outbox_message, f"{key}/file{number}", file.name)
            if row := await tx.value(_INSERT, *values):
                await tx.execute("INSERT INTO outbox_files VALUES ($1, $2)", row, file.data)
                added = True
        tx.signal(outbox_topic(address.platform))
        return added

    async def tell_owner(self, tx: Transaction, subject: str, text: str) -> None:
        """At most one notice a day on each subject, however often the process restarts."""
        key = f"notice:{subject}:{self._clock.now() // DAY:.0f}"
        await self.add(tx, privately(OWNERS_PROFILE), OutboxMessage(text=text), key)

    async def withdraw_notices(self, tx: Transaction, subject_prefix: str) -> None:
        """Forget notices that found no way to the owner while they were true."""
        prefix = f"notice:{subject_prefix}"
        await tx.execute(
            """DELETE FROM outbox WHERE platform = $1 AND state IN ('pending', 'sending')
               AND substr(key, 1, $2) = $3""",
            *(PERSON, len(prefix), prefix),
        )

    def _row(
        self, address: Address, outbox_message: OutboxMessage, key: str, file_name: str | None
    ) -> tuple[object, ...]:
        text = "" if file_name else self._redact(valid_unicode(outbox_message.text))
        buttons = (
            []
            if file_name
            else [(button.label, button.command) for button in outbox_message.buttons]
        )
        return (
            *(key, address.platform, address.chat, address.thread, outbox_message.purpose, text),
            *(
                outbox_message.reply_to,
                json.dumps(buttons),
                file_name,
                outbox_message.profile,
                outbox_message.run,
            ),
            *(outbox_message.sender, self._clock.now()),
        )
