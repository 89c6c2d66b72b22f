"""Telling a request that stands alone from one that leaned on the conversation before it."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent.learning import shell
from agent.learning.procedure import SHELL, Procedure, text_of
from agent.learning.runs import Called, Run
from agent.learning.slots import Slot, World
from agent.learning.text import find, fixed, holes, only_points, telling, words
from agent.learning.triggers import Matcher, Signature
from agent.messages import AssistantMessage, Message, ToolResult, UserMessage, load_message
from agent.recall.posting import NOTE_RUN
from agent.records import call_record
from profiles.store.database import Queries

MAX_MESSAGES = 120
TURNS = 3
_TERM = re.compile(r"\w[\w.-]+\w|[^\x00-\x7f]{2,}")
_EVERYWHERE = frozenset({"http", "https", "the", "and", "for", "true", "false"})


@dataclass(frozen=True)
class Earlier:
    asked: str
    told: str  # by the agent, or by a job's report
    calls: tuple[Called, ...]


async def turns_before(db: Queries, profile: str, run: Run) -> list[Earlier]:
    """The latest first, without those that asked the very same, however many they are."""
    rows = await db.all(
        """SELECT run, body FROM messages WHERE profile = $1 AND session = $2 AND hidden IS NULL
           AND id < (SELECT MIN(id) FROM messages WHERE profile = $1 AND session = $2 AND run = $3)
           AND run NOT IN (SELECT run FROM records WHERE profile = $1 AND input = $4)
           ORDER BY id DESC LIMIT $5""",
        *(profile, run.session, run.key, run.request, MAX_MESSAGES),
    )
    return [
        _earlier(key, [load_message(row["body"]) for row in own][::-1])
        for key, own in itertools.groupby(rows, lambda row: row["run"])
    ]


def _earlier(key: str, messages: Sequence[Message]) -> Earlier:
    replies = [each for each in messages if isinstance(each, AssistantMessage)]
    notes = [each for each in messages if isinstance(each, UserMessage)]
    made = {call.id: call for reply in replies for call in reply.calls}
    results = [each for each in messages if isinstance(each, ToolResult) and each.call_id in made]
    return Earlier(
        asked="\n".join(note.text for note in notes if note.at is not None),
        told="\n".join(each.text for each in (notes if key.startswith(NOTE_RUN) else replies)),
        calls=tuple(Called.of(call_record(made[each.call_id], each)) for each in results),
    )


def leaned(procedure: Procedure, trigger: str, run: Run, earlier: Sequence[Earlier]) -> bool:
    """Whether the run needed more than its own message to take the procedure's steps."""
    if only_points(fixed(trigger)):
        return True
    alike = Matcher([Signature("", (trigger,), dict.fromkeys(holes(trigger), Slot("quoted")))])
    others = [each for each in earlier if not alike.readings(each.asked, World())][:TURNS]
    if not others:
        return False
    if any(_supplies(turn, term) for term in constants(procedure, run.request) for turn in others):
        return True
    # It may answer a question, or mean "the same again", unless it names its own subject.
    last = others[0]
    done = words(" ".join(f"{call.tool} {text_of(call.arguments)}" for call in last.calls))
    steps = words(" ".join(f"{s.tool} {fixed(text_of(s.arguments))}" for s in procedure.steps))
    subject = steps | words(run.reply) | words(last.asked)
    return (asks(last.told) or steps <= done) and not telling(fixed(trigger)) & subject


def constants(procedure: Procedure, request: str, first_step: int = 0) -> set[str]:
    """The terms in the steps' arguments that neither the request nor a slot accounts for."""
    texts = (
        shell.operands(fixed(step.arguments["command"]))
        if step.tool == SHELL
        else fixed(text_of(step.arguments))
        for step in procedure.steps[first_step:]
    )
    terms = {term for text in texts for term in _TERM.findall(text)}
    return {t for t in terms if t.casefold() not in _EVERYWHERE and not find(t, request)}


def _supplies(turn: Earlier, term: str) -> bool:
    if find(term, turn.asked):
        return True
    if any(find(term, text_of(call.arguments)) for call in turn.calls):
        return False  # the agent knew it then already
    outside = (call.result for call in turn.calls if call.untrusted)
    return any(find(term, text) for text in (turn.told, *outside))


def asks(reply: str) -> bool:
    """Whether it ends in a question, or in a question's numbered choices."""
    return bool(re.search(r"[?？]\W*(\n+\d+\. .*)*\Z", reply.rstrip()[-1000:]))
