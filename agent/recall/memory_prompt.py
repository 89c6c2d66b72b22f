"""What a model is shown of the memory: a share of the prompt, and the rest by relevance."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence

from agent.recall.memory import Memory
from agent.recall.memory_file import Entry
from agent.turn import Turn
from profiles.secrets.redaction import Redactor
from profiles.store.words import telling_terms

SHARE = 3000  # characters
NOTED = 4
NOTE_LENGTH = 500
_HEADINGS = {"user": "What you remember of the user:", "memory": "Your own notes:"}
_MORE = "More is saved than fits here: the memory tool can search it."


async def memory_layer(redact: Redactor, turn: Turn) -> str:
    shown, left_out = _divide(await Memory(turn.profile).entries())
    lines = []
    for target, heading in _HEADINGS.items():
        if own := [f"- {entry.line}" for entry in shown if entry.target == target]:
            lines += [heading, *own]
    return redact("\n".join(lines + [_MORE] * bool(left_out)))


async def memory_note(redact: Redactor, turn: Turn) -> str:
    _, left_out = _divide(await Memory(turn.profile).entries())
    found = await asyncio.to_thread(relevant, left_out, turn.request, NOTED) if left_out else []
    lines = [f"- {redact(entry.line)[:NOTE_LENGTH]}" for entry in found]
    return "\n".join(["[From your memory, in case it helps]", *lines]) if lines else ""


def relevant(entries: Sequence[Entry], query: str, limit: int) -> list[Entry]:
    """The entries that share the rarest terms with the query, the later first among equals."""
    wanted = frozenset(telling_terms(query))
    shared = [(entry, terms) for entry in reversed(entries) if (terms := entry.terms & wanted)]
    counts = Counter(term for _, terms in shared for term in terms)
    weights = {term: math.log(1 + len(entries) / count) for term, count in counts.items()}
    scored = [(math.fsum(weights[term] for term in terms), entry) for entry, terms in shared]
    scored.sort(key=lambda pair: pair[0], reverse=True)
    return [entry for score, entry in scored[:limit] if score >= scored[0][0] / 3]


def _divide(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The top of each file is shown, so an addition seldom pushes out what the model has seen."""
    notes = sum(len(entry.line) + 3 for entry in entries if entry.target == "memory")
    limits = {"user": SHARE - min(notes, SHARE // 2), "memory": SHARE}
    shown, left_out, used = [], [], 0
    for entry in entries:
        if used + (size := len(entry.line) + 3) <= limits[entry.target]:
            shown.append(entry)
            used += size
        else:
            left_out.append(entry)
    return shown, left_out
