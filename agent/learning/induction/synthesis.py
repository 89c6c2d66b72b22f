"""Synthesis of a validated version from two runs that agree."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from agent.learning.induction.patterns import Pattern, common_pattern
from agent.learning.induction.validation import TESTS, CandidateValidator, NotLearnable
from agent.learning.procedure.model import Procedure
from agent.learning.procedure.replay import replay
from agent.learning.procedure.runs import RecordedRun, to_compare
from agent.learning.procedure.slots import PathExists, paths_of, slot_for
from agent.learning.procedure.templates import literal_text, share_words, wording_of
from agent.learning.procedure.version import ACTIVE, DISCARDED, ROLLED_BACK, Version, VersionStats
from profiles.base.threads import in_background
from profiles.store.database import Row
from profiles.store.outbox import DAY

MAX_LATEST_RUNS = 50
MAX_UNLEARNED_RUNS = 200
RECENT_RUNS = 3  # of a request that was made before, only the latest runs count
MAX_NAME = 40
COOLDOWN_DAYS = 30  # for calls that the agent has twice kept discarding
OTHER_CALLS = "the agent makes other calls for it each time"


@dataclass(frozen=True)
class Proposal:
    """A validated procedure that is not stored yet."""

    procedure: Procedure
    stats: VersionStats
    runs: list[RecordedRun]  # that taught it


async def propose(
    validator: CandidateValidator, latest: RecordedRun, versions: Sequence[Version], covered: int
) -> Proposal | None:
    """A procedure with more steps than the `covered` ones.

    None if the run repeats nothing. Raises NotLearnable if it does, and cannot be learned.
    """
    limits = (RECENT_RUNS, 0) if latest.job else (MAX_LATEST_RUNS, MAX_UNLEARNED_RUNS)
    records = await to_compare(validator.executor.ctx.db, latest, *limits)
    pattern = await in_background(_best_pattern, latest, records)
    if pattern is None or len(pattern.outline.steps) <= covered:
        return None
    pattern = await validator.validated(pattern)
    if len(pattern.outline.steps) <= covered:
        return None
    new = await in_background(_assembled, pattern, paths_of(validator.turn.profile))
    own = [each for each in versions if each.person == latest.person or each.stopped_by_person]
    earlier = await in_background(_earlier_versions, new, pattern, own)
    _check_history(new, earlier, validator.turn.started_at)
    stats = VersionStats({}, last_agreed=latest.id)
    if earlier and not new.for_job:
        stats.misses = (old := earlier[0].stats).misses
        if earlier[0].procedure.calls == new.calls:
            stats.wordings, stats.confirmed = dict(old.wordings), old.confirmed
    for example in pattern.examples:
        stats.wordings[example.wording] = stats.wordings.get(example.wording, 0) + 1
    return Proposal(_named(new, earlier, versions), stats, [each.run for each in pattern.examples])


def _best_pattern(latest: RecordedRun, records: Sequence[Row]) -> Pattern | None:
    tools, asked = {call.tool for call in latest.steps}, wording_of(latest.request, {})

    def patterns(rows: Iterable[Row]) -> Iterator[Pattern]:
        earlier = (RecordedRun.of(row, latest.context.zone) for row in rows)
        found = (common_pattern(latest, run) for run in earlier if run.skill == latest.skill)
        return filter(None, found)

    others = patterns(row for row in records if tools & set(row["path"].split()))
    same = [row for row in records if latest.job or wording_of(row["input"], {}) == asked]
    if not same:
        best = None
        for found in others:
            if found.rank[0]:
                return found
            best = found if best is None or found.rank > best.rank else best
        if best is None and any(_resembles(latest, row) for row in records):
            raise NotLearnable(OTHER_CALLS)
        return best
    if (again := next(patterns(same[:RECENT_RUNS]), None)) is None:
        raise NotLearnable(OTHER_CALLS)
    general = (each for each in others if each.outline.slots and each.rank == again.rank)
    return next((p for p in general if p.examples[0].wording == p.examples[1].wording), again)


def _resembles(latest: RecordedRun, record: Row) -> bool:
    """Whether an unlearned run used the same tools, for a request with half of the same words."""
    path = " ".join(call.tool for call in latest.steps)
    unlearned = not record["procedure"] and record["path"] == path
    return unlearned and share_words(latest.request, record["input"])


def _assembled(pattern: Pattern, exists: PathExists) -> Procedure:
    outline, examples = pattern.outline, pattern.examples
    latest, runs, slots = examples[0], [each.run for each in examples], {}
    for name in outline.slots:
        quoted = all(f'"{{{name}}}"' in each.wording for each in examples)
        slots[name] = slot_for([each.values[name] for each in examples], exists, quoted=quoted)
    phrase = " ".join((outline.example if outline.for_job else latest.wording).split())
    by_step = zip(*(each.calls for each in examples), strict=True)
    last_round = max(min(call.round for call in calls) for calls in by_step)
    calls = last_round + 2  # rounds count from 0, and one more call writes the answer
    tokens = statistics.median_low(run.tokens // max(run.model_calls, 1) for run in runs)
    return replace(
        outline,
        name=outline.skill or _slug(literal_text(phrase)) or "procedure",
        description=phrase[:200],
        trigger=latest.wording,
        slots=slots,
        example_values=latest.values,
        evidence=tuple(run.key for run in runs),
        validated=TESTS,
        usual_calls=calls,
        usual_tokens=calls * tokens,
    )


def _slug(text: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", text.casefold()))
    return slug if len(slug) <= MAX_NAME else slug[:MAX_NAME].rsplit("-", 1)[0]


def _earlier_versions(
    new: Procedure, pattern: Pattern, versions: Sequence[Version]
) -> list[Version]:
    """The earlier versions of the new procedure, the latest first."""
    asked = {each.wording for each in pattern.examples}
    asked |= {wording_of(each.run.request, {}) for each in pattern.examples}

    def is_same_procedure(version: Version) -> bool:
        old = version.procedure
        if old.for_job or new.for_job:
            return old.job_id == new.job_id
        if old.skill != new.skill:
            return False
        if version.stopped_by_person and any(replay(old, each.run) for each in pattern.examples):
            return True  # rewording a request must not bypass a person's decision
        # One that serves other requests too goes on serving them.
        replaced = version.state not in ACTIVE or (
            len(old.slots) <= len(new.slots) and version.stats.wordings.keys() <= asked
        )
        return old.calls == new.calls or (replaced and not asked.isdisjoint(version.stats.wordings))

    # A version that a person has stopped comes first, and one that a merge has retired comes last.
    ranked = sorted(versions, key=lambda v: (not v.stopped_by_person, v.state == "retired"))
    name = next((version.procedure.name for version in ranked if is_same_procedure(version)), None)
    return [version for version in versions if version.procedure.name == name]


def _check_history(new: Procedure, earlier: Sequence[Version], now: float) -> None:
    if any(version.state == "paused" for version in earlier):
        raise NotLearnable("its procedure is suspended until you approve it")
    same = [each for each in earlier if each.procedure.calls[: len(new.calls)] == new.calls]
    in_use = any(v.state == "live" and v.procedure.job_binding == new.job_binding for v in earlier)
    if any(each.stopped_by_person or (each.reason == ROLLED_BACK and in_use) for each in same):
        raise NotLearnable("it would be the same as a version that a person has turned down")
    if sum(v.reason == DISCARDED and v.created_at > now - COOLDOWN_DAYS * DAY for v in same) > 1:
        raise NotLearnable(DISCARDED)


def _named(new: Procedure, earlier: Sequence[Version], every: Sequence[Version]) -> Procedure:
    if earlier:
        latest = max(version.procedure.version for version in earlier)
        return replace(new, name=earlier[0].procedure.name, version=latest + 1)
    used = {version.procedure.name for version in every}
    names = (new.name, *(f"{new.name}-{n}" for n in range(2, len(used) + 2)))
    return replace(new, name=next(name for name in names if name not in used))
