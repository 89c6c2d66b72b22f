"""The parts into which a queued text is split for its platform."""

import logging
from collections.abc import Callable, Sequence

from adapters.base import Outgoing, Part, Platform
from gateway.outbound.hints import CommandHints
from profiles.base.threads import in_thread
from profiles.content import Button, File

EXCERPT_LENGTH = 1200
RENDER_IN_THREAD_ABOVE = 2000
MAX_COMMAND_BYTES = 64  # the least that any platform carries
MAX_LABEL_UNITS = 64
FULL_PART_BYTES = 1900  # a longer part may leave no room, so the ping goes first, alone
ATTACHED = "… (the whole text is attached)"

log = logging.getLogger(__name__)


async def split(
    platform: Platform, outgoing: Outgoing, redact: Callable[[str], str], hints: CommandHints
) -> tuple[list[Part | File], list[Button]]:
    """The parts in order, and the buttons for the last. The first part is never a file."""
    buttons = [Button(_label(redact(b.label or b.command)), b.command) for b in outgoing.buttons]
    too_long = [b for b in buttons if len(b.command.encode()) > MAX_COMMAND_BYTES]
    typed = "".join(f"\n\n{b.label}: `{hints.in_notice(b.command)}`" for b in too_long)
    buttons = [b for b in buttons if b not in too_long and b.command.strip()]
    text, limit = outgoing.part.text + redact(typed), platform.capabilities.max_answer_length
    file, chat = File("answer.md", text.encode()), outgoing.address.chat
    try:
        # Nobody should approve on the strength of an excerpt.
        is_request = any(button.command.startswith("/deny ") for button in buttons)
        if not limit or len(text) <= limit or is_request:
            parts = await render(platform, text, chat)
            is_full = outgoing.ping and len(parts[0].text.encode()) > FULL_PART_BYTES
            return [*([Part("…")] if is_full else []), *parts], buttons
        # A question stands at the end, and its buttons must not come before it or the file.
        ending = await render(platform, _ending(text), chat) if buttons else []
        return [*await render(platform, _opening(text), chat), file, *ending], buttons
    except Exception:  # a text that an adapter cannot render must not block its chat for ever
        log.exception("Rendering for %s failed", outgoing.address)
        return [Part(ATTACHED), file, *([Part("…")] if buttons else [])], buttons


async def render(platform: Platform, text: str, whose: str) -> Sequence[Part]:
    long = len(text) > RENDER_IN_THREAD_ABOVE
    parts = await in_thread(whose, platform.render, text) if long else platform.render(text)
    return parts or [Part("…")]  # Markdown can be all markup and no text


def _opening(text: str) -> str:
    opening = text.lstrip()[:EXCERPT_LENGTH]
    if (line_end := opening.rfind("\n")) > EXCERPT_LENGTH // 2:
        opening = opening[:line_end]
    in_code = sum(line.startswith("```") for line in opening.splitlines()) % 2
    return opening + ("\n```" if in_code else "") + f"\n\n{ATTACHED}"


def _ending(text: str) -> str:
    return text.rstrip()[-EXCERPT_LENGTH:].rpartition("\n\n")[2]


def _label(label: str) -> str:
    units = (" ".join(label.split()) or "…").encode("utf-16-le", "replace")
    if len(units) <= 2 * MAX_LABEL_UNITS:
        return units.decode("utf-16-le")
    return units[: 2 * MAX_LABEL_UNITS - 2].decode("utf-16-le", "ignore") + "…"
