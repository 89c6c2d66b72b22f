"""The Telegram adapter."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence

from telegram.error import ChatMigrated, TelegramError

from adapters.base import (
    Acknowledged,
    Attachment,
    Capabilities,
    ChatMoved,
    Finding,
    Host,
    Misconfigured,
    Outgoing,
    Part,
    Platform,
    Rejected,
    RetryLater,
    SendOutcome,
)
from adapters.telegram import doctor, encode, members
from adapters.telegram.api import FILES, MESSAGES, POLLS, TYPING, Api, ConnectionPool
from adapters.telegram.connection import Connection
from adapters.telegram.errors import BAD_TOKEN, download_failure, says, send_failure
from adapters.telegram.render import render
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.people.identity import Address
from profiles.settings.platforms import TelegramSettings

_TOKEN = re.compile(r"[\w:-]+", re.ASCII)
_ALREADY_DONE = ("message is not modified", "message to delete not found")
_FALLBACKS = 6  # one of each kind


class Telegram(Platform):
    """The adapter for one Telegram bot, which polls for its updates."""

    name = "telegram"
    starts_chats = False
    capabilities = Capabilities(
        hint="This is Telegram, often read on a phone: keep paragraphs short and tables narrow.",
        sends_per_second=30,
        chat_sends_per_second=1,
        group_sends_per_second=20 / 60,
        max_upload_bytes=50_000_000,
        max_download_bytes=20 * 2**20,
        stall_seconds=2 * POLLS.seconds,
        split_paste_length=2_000,
    )

    def __init__(self, settings: TelegramSettings, clock: Clock) -> None:
        if not settings.bot_token:
            raise Misconfigured("Set TELEGRAM_BOT_TOKEN to the token that @BotFather gave you.")
        self._settings = settings
        self._token = settings.bot_token.get_secret_value()
        self._api = Api(self._token, settings.base_url or "https://api.telegram.org")
        self._connection = Connection(self._api, clock)
        self._host: Host | None = None

    async def listen(self, host: Host) -> None:
        self._check_spelling()
        self._host = host
        await self._connection.run(host)

    def check(self) -> AsyncIterator[Finding]:
        self._check_spelling()
        return doctor.check(self._api, self._settings)

    def render(self, markdown: str) -> list[Part]:
        return render(markdown)

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        if outgoing.file and len(outgoing.file.data) > self.capabilities.max_upload_bytes:
            return Rejected("Telegram lets bots send files of up to 50 MB.")
        return await self._write(encode.message(outgoing), FILES if outgoing.file else MESSAGES)

    async def post_preview(self, address: Address, part: Part) -> SendOutcome:
        return await self._write(encode.preview(address, part))

    async def edit(self, address: Address, message_id: str, part: Part) -> SendOutcome:
        return await self._write(encode.edit(address, message_id, part))

    async def delete(self, address: Address, message_id: str) -> SendOutcome:
        return await self._write(encode.delete(address, message_id))

    async def typing(self, address: Address) -> RetryLater | None:
        arguments = encode.place(address) | {"action": "typing"}
        try:
            await self._api.call("sendChatAction", arguments, TYPING)
        except TelegramError as error:
            failure = send_failure(error, self._api.redact)
            if isinstance(failure, RetryLater) and failure.after:
                return failure
        return None

    async def download(self, attachment: Attachment) -> bytes:
        try:
            match await self._api.call("getFile", {"file_id": attachment.ref}, MESSAGES):
                case {"file_path": str(path)}:
                    return await self._api.fetch(path)
            raise TelegramError("Invalid server response")
        except TelegramError as error:
            raise download_failure(error, self._api.redact) from None

    async def is_member(self, address: Address, user: str) -> bool:
        return await members.is_member(self._api, address.chat, user)

    async def readers(self, chat: str) -> set[str]:
        return await members.readers(self._api, chat)

    async def user_names(self, user: str, groups: Sequence[str]) -> list[str]:
        return await members.names(self._api, user, groups)

    async def direct_chat(self, user: str) -> str:
        return user

    async def is_up(self) -> bool:
        try:
            await self._api.call("getMe")
        except TelegramError:
            return False
        return True

    async def close(self) -> None:
        await self._api.close()

    def _check_spelling(self) -> None:
        if not _TOKEN.fullmatch(self._token):  # it would not even make a URL
            raise Misconfigured(BAD_TOKEN)

    async def _write(
        self, call: encode.Call, pool: ConnectionPool = MESSAGES, fallbacks: int = _FALLBACKS
    ) -> SendOutcome:
        """Only a certain refusal leads to another call, so at most one of them lands."""
        known_id = call.arguments.get("message_id", "")
        try:
            result = await self._api.call(call.method, call.arguments, pool)
        except TelegramError as error:
            if says(error, *_ALREADY_DONE):
                return Acknowledged(known_id)
            if isinstance(error, ChatMigrated) and self._host:
                # Telegram keeps the updates that said so for only a day.
                moved = ChatMoved(str(call.arguments["chat_id"]), str(error.new_chat_id))
                with contextlib.suppress(HermesError):  # the send still has a certain outcome
                    await self._host.receive([moved])
            if fallbacks and (next_best := encode.fallback(call, error)):
                return await self._write(next_best, pool, fallbacks - 1)
            return send_failure(error, self._api.redact)
        match result:
            case {"message_id": message_id}:
                return Acknowledged(str(message_id))
        return Acknowledged(known_id)
