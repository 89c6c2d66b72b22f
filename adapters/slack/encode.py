"""The arguments of a send, and how to know it again in history. Nothing here does I/O."""

import re
from collections.abc import Sequence

from adapters.base import REPEAT_MARK, Outgoing, Part
from adapters.slack.api import Json
from profiles.content import Button

BUTTON_ID = "hermes_button_"
EVENT_TYPE = "gateway_reply"
LABEL_LENGTH = 75
BUTTONS_IN_BLOCK = 25
SECTION_LENGTH = 3000
UPDATE_LENGTH = 4000


def forms(part: Part, buttons: Sequence[Button] = (), possible_repeat: bool = False) -> list[Json]:
    """Ways to post a part, from the best to the one that Slack is surest to accept."""
    suffix = REPEAT_MARK if possible_repeat else ""
    text = _without_pings(part.text) + suffix
    markdown = part.rich.get("markdown")
    if not buttons:
        rich = [{"markdown_text": markdown + suffix}] if markdown else []
        return [*rich, {"text": text, "mrkdwn": False}]
    layouts = [_sections(text)]
    if markdown:
        layouts.insert(0, [{"type": "markdown", "text": markdown + suffix}])
    # Beside blocks, `text` is what a notification shows.
    summary = {"text": text[:SECTION_LENGTH], "mrkdwn": False}
    typed = "".join(f"\n{b.label}: {re.sub('^/', '!', b.command)}" for b in buttons)
    return [
        *(summary | {"blocks": [*blocks, *_actions(buttons)]} for blocks in layouts),
        {"text": text + _escape(typed), "mrkdwn": False},
    ]


def message_forms(outgoing: Outgoing) -> list[Json]:
    """The same for a message from the outbox, whose ping gets a block of its own."""
    plain = forms(outgoing.part, outgoing.buttons, outgoing.possible_repeat)
    if not (outgoing.ping and re.fullmatch(r"[UW][A-Z0-9]+", outgoing.ping.user)):
        return plain
    ping, last = f"<@{outgoing.ping.user}>", plain[-1]
    first = {"type": "section", "text": {"type": "mrkdwn", "text": ping}}
    summary = {"text": f"{ping} {last['text']}"[:SECTION_LENGTH]}
    layouts = [
        form.get("blocks") or [{"type": "markdown", "text": form["markdown_text"]}]
        for form in plain[:-1]
    ]
    return [
        *(summary | {"blocks": [first, *blocks]} for blocks in layouts),
        last | {"text": f"{ping} {last['text']}"},
    ]


def update_forms(part: Part) -> list[Json]:
    *rich, plain = forms(part)
    text = plain["text"][:UPDATE_LENGTH]
    return [*rich, {"text": text, "blocks": _sections(text)}]  # an update has no `mrkdwn` switch


def metadata(key: str) -> Json:
    return {"event_type": EVENT_TYPE, "event_payload": {"key": key}}


def sent_id(raw: Json, outgoing: Outgoing) -> str | None:
    """The id that the send would have returned, if this message of the bot's is that send."""
    if file := outgoing.file:  # an upload takes no metadata
        for shared in raw.get("files", ()):
            if (shared.get("title"), shared.get("size")) == (file.name, len(file.data)):
                return str(shared["id"])
    elif raw.get("metadata", {}).get("event_payload", {}).get("key") == outgoing.key:
        return str(raw["ts"])
    return None


def _without_pings(text: str) -> str:
    """Rendered text has none, but a part can also be made without the renderer."""
    return re.sub(r"<(?=[!@])", "&lt;", text)


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text}


def _sections(text: str) -> list[Json]:
    pieces = re.findall(rf"(?s).{{1,{SECTION_LENGTH}}}", text)
    return [{"type": "section", "text": _plain(piece)} for piece in pieces]


def _actions(buttons: Sequence[Button]) -> list[Json]:
    elements = [
        {
            "type": "button",
            "action_id": f"{BUTTON_ID}{number}",
            "text": _plain(_without_pings(button.label)[:LABEL_LENGTH]),
            "value": button.command,
        }
        for number, button in enumerate(buttons)
    ]
    return [
        {"type": "actions", "elements": elements[start : start + BUTTONS_IN_BLOCK]}
        for start in range(0, len(elements), BUTTONS_IN_BLOCK)
    ]
