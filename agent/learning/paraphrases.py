"""Tier 1: one small call that recognises a paraphrase, a follow-up or a new value."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from agent.context.prompt import template
from agent.gate import ModelGate
from agent.learning.asking import ask, json_in
from agent.learning.library import Hit, Version
from agent.learning.slots import MAX_VALUE, World
from agent.learning.text import find, phrases
from agent.messages import UserMessage
from agent.model import ModelError
from agent.turn import Turn

MAX_FOLLOW_UP_WORDS = 8
MAX_NEW_VALUE_WORDS = 4


def follows_up(request: str, version: Version, world: World) -> bool:
    """Whether a short message holds a value for the procedure that has just answered. Blocks."""
    slots = [s for s in version.signature(proven=True).slots.values() if s.kind != "quoted"]
    if len(request.split()) > MAX_FOLLOW_UP_WORDS:
        return False
    return any(slot.read(request[a:b], world) for a, b in phrases(request) for slot in slots)


async def recognise(
    gate: ModelGate, turn: Turn, shortlist: Sequence[Version], previous: str, world: World
) -> Hit | None:
    procedures = [
        {
            "name": procedure.name,
            "does": procedure.description,
            "asked as": procedure.trigger,
            "slots": procedure.example_values,
        }
        for procedure in (version.procedure for version in shortlist)
    ]
    question = {"procedures": procedures, "previous turn": previous, "message": turn.request}
    messages = [UserMessage(json.dumps(question, ensure_ascii=False))]
    try:
        answer = json_in(await ask(gate, turn, template("paraphrase"), messages))
    except (ModelError, ValueError):
        return None
    for version in shortlist:
        if version.procedure.name == answer.get("procedure") and answer.get("leftover") == "":
            said = f"{turn.request}\n{previous}"
            values = await asyncio.to_thread(_checked, version, answer.get("slots"), said, world)
            return None if values is None else Hit(version, "", version.spelled(values))
    return None


def _checked(version: Version, given: Any, said: str, world: World) -> dict[str, str] | None:
    """The model only points at values: each must have been said, and pass its slot's check."""
    slots, values = version.signature(proven=True).slots, {}
    if not isinstance(given := given or {}, dict) or given.keys() != slots.keys():
        return None
    for name, slot in slots.items():
        text = find(str(given[name])[:MAX_VALUE].strip(), said) or ""
        is_new = slot.kind == "seen" and len(text.split()) <= MAX_NEW_VALUE_WORDS
        if not (value := slot.read(text, world) or text * is_new):
            return None
        values[name] = value
    return values
