"""Telling when several messages are one: an album, or a paste that the client split."""

from adapters.base import Capabilities, Message

SETTLE_SECONDS = 1.5  # how long to wait for a further piece
MAX_GAP_SECONDS = 3  # between two pieces, by the platform's clock of whole seconds


def may_continue(message: Message, capabilities: Capabilities) -> bool:
    length = capabilities.split_paste_length
    return bool(message.album) or (length is not None and len(message.text) >= length)


def continues(earlier: Message, later: Message, capabilities: Capabilities) -> bool:
    if earlier.album or later.album:
        return earlier.album == later.album
    return may_continue(earlier, capabilities) and later.at - earlier.at <= MAX_GAP_SECONDS
