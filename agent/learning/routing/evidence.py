"""The evidence for answering without the model: the agent's latest answers to the same request.

It is read from the records at each use, so a correction or a new remark counts at once.
"""

import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import NamedTuple, Self

from agent.learning.procedure import runs
from agent.learning.procedure.interpreter import RunContext
from agent.learning.procedure.replay import replay
from agent.learning.procedure.results import body
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.templates import NUMBER, numbers, render, to_template
from agent.learning.routing import timing
from agent.learning.routing.matcher import RouteMatch
from agent.turn import Turn
from profiles.base.threads import in_thread
from profiles.store.database import Queries, Row

AGREEMENTS = 2
MAX_OBSERVATIONS = 40
MAX_MESSAGES = 400
FIRST_AUDIT = 10
LAST_AUDIT = 50
REPLIES_DIFFER = "the agent's replies differ"
_OWN_TIME = "Infinity"  # keeps JSON valid, as a number or in a string


class InsufficientEvidence(Exception):
    """A reason why the evidence does not cover a request, so that the agent must answer."""


class Prompt(NamedTuple):
    """All that the agent is told, apart from the conversation."""

    fingerprint: str
    written: str  # the part that people wrote


@dataclass(frozen=True)
class Observation:
    """The inputs of one run, and its reply if it has one yet."""

    values: Mapping[str, str]
    results: tuple[str, ...]  # without their own timestamps
    stamps: frozenset[str]
    context: RunContext
    reply: str = ""

    @classmethod
    def of(
        cls, values: Mapping[str, str], results: Sequence[str], context: RunContext, reply: str = ""
    ) -> Self:
        stamps = frozenset(s for result in results for s in timing.own_timestamps(result, context))
        plain = [body(result) for result in results]
        for stamp in sorted(stamps, key=len, reverse=True):
            plain = [result.replace(stamp, _OWN_TIME) for result in plain]
        return cls(values, tuple(plain), stamps, context, reply)

    def results_for_any_values(self, count: int) -> list[str]:
        return [to_template(result, self.values) for result in self.results[:count]]

    @property
    def phrasing(self) -> str:
        """The reply, with its source in the place of each value and number that it quotes."""
        read = reversed(list(enumerate(re.findall(NUMBER, "\n".join(self.results)))))
        first_places = {number: f"{{{place}}}" for place, number in read}
        template = to_template(self.reply, self.values)
        return re.sub(NUMBER, lambda number: first_places.get(number[0], number[0]), template)


@dataclass(frozen=True)
class Evidence:
    """An unbroken series of the agent's runs with one wording, speaker, prompt and model."""

    observations: Sequence[Observation]  # the latest first
    unaudited: int  # stored replies since the latest of them
    wording: str  # a job's prompt
    background: str  # what else the agent is told
    in_chat: bool

    @property
    def audit_due(self) -> bool:
        further = len(self.observations) - AGREEMENTS
        return self.unaudited + 1 >= min(FIRST_AUDIT * (1 + further // 2), LAST_AUDIT)

    def check_effects(self, now: Observation) -> None:
        """Raises InsufficientEvidence unless the agent ran the effects after the same reads."""
        alike = self._alike(now)
        _require(alike, "the agent has yet to do just this twice in a row")
        for name, value in now.values.items():
            seen = [n for each in alike for n in numbers(each.values[name])]
            is_number = re.fullmatch(NUMBER, value)
            if is_number and not (seen and min(seen) <= float(value) <= max(seen)):
                raise InsufficientEvidence("a number is outside the range that it has seen")
        self._check_time(now, alike)

    def reply(self, now: Observation, *, only_confirms: bool) -> str:
        """What the agent replied to these very results. Raises InsufficientEvidence.

        Even a number between two that were seen is new: 50% may be fine if 20% and 80% were not.
        A reply that `only_confirms` an effect may repeat a new value.
        """
        _require(self.observations, "the agent has yet to answer twice with nothing changed")
        inputs = now.values, now.results
        if support := [each for each in self.observations if (each.values, each.results) == inputs]:
            replies = {each.reply for each in support}
            if len(support) < AGREEMENTS:  # then its reply to other results must be worded alike
                phrasing = support[0].phrasing
                _require([o for o in self.observations if o.phrasing == phrasing], REPLIES_DIFFER)
        else:
            support = self._alike(now) if only_confirms else []
            _require(support, "the results are new")
            for name in now.values:  # or the reply might name the value by chance
                _require({each.values[name] for each in support}, REPLIES_DIFFER)
            templates = (to_template(each.reply, each.values) for each in support)
            replies = {render(template, now.values.__getitem__) for template in templates}
        if len(replies) > 1:
            raise InsufficientEvidence(REPLIES_DIFFER)
        if timing.holds_a_time(reply := replies.pop()):
            raise InsufficientEvidence("the reply holds a time or a date")
        self._check_time(now, support)
        return reply

    def _alike(self, now: Observation) -> list[Observation]:
        """Those that had the results that there are so far, each with its own values."""
        count = len(now.results)
        ours = now.results_for_any_values(count)
        return [each for each in self.observations if each.results_for_any_values(count) == ours]

    def _check_time(self, now: Observation, support: Sequence[Observation]) -> None:
        read = "\n".join([self.wording, *now.values.values(), *now.results])
        # A timestamp that is the same in two runs is a due time, and not the time of the read.
        if timing.holds_a_time(read) or any(now.stamps & o.stamps for o in self.observations):
            raise InsufficientEvidence("the request or the results hold a time or a date")
        prose = f"{self.wording}\n{timing.prose_of(now.results)}"
        seen = [each.context.local for each in support]
        local = now.context.local
        if why := timing.why_not_now(local, seen, prose, self.background, in_chat=self.in_chat):
            raise InsufficientEvidence(why)


def _require(agreeing: Sized, otherwise: str) -> None:
    if len(agreeing) < AGREEMENTS:
        raise InsufficientEvidence(otherwise)


async def gather(db: Queries, turn: Turn, match: RouteMatch, prompt: Prompt) -> Evidence:
    """From the records of the turn's conversation, of its job, or of tasks like it."""
    profile, records = turn.profile.name, list[Row | None]()
    if turn.session is not None:
        records += await runs.of_session(db, profile, turn.session, MAX_MESSAGES)
    else:
        scope = turn.job_binding, match.version.id
        records += await runs.of_unattended(db, profile, *scope, MAX_OBSERVATIONS, LAST_AUDIT)
    series = await in_thread(turn.identity.person, _series, records, turn, match, prompt)
    wording = turn.request if turn.job_binding else match.wording
    return Evidence(*series, wording, prompt.written, turn.session is not None)


def _series(
    records: Sequence[Row | None], turn: Turn, match: RouteMatch, prompt: Prompt
) -> tuple[list[Observation], int]:
    """The runs since anything else was said or changed, and the stored replies since the last."""
    found, unaudited = list[Observation](), 0
    for run in (record and RecordedRun.of(record, turn.profile.zone) for record in records):
        if not (run and run.usable and run.outcome in ("success", "unknown")):
            break
        if len(found) == MAX_OBSERVATIONS or run.detail.get("fingerprint") != prompt.fingerprint:
            break
        example = replay(match.version.procedure, run)
        if not (example and example.covers_run and example.wording == match.wording):
            break
        if run.route == "match":
            unaudited += not found
        else:
            results = [call.result for call in example.calls]
            found.append(Observation.of(example.values, results, run.context, run.reply))
    return found, unaudited
