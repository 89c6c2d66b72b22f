"""Synthesis of a validated version from two runs that agree."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from agent.learning.induction.patterns import Pattern, common_pattern
from agent.learning.induction.validation import TESTS, CandidateValidator, NotLearnable
from agent.learning.procedure import findings, promotion, runs, store
from agent.learning.procedure.model import Procedure
from agent.learning.procedure.replay import TrainingExample, replay
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.slots import paths_of, slot_for
from agent.learning.procedure.store import ACTIVE, Version, VersionStats
from agent.learning.procedure.templates import literal_text, wording_of, words
from profiles.base.threads import in_background
from profiles.store.database import Row, Transaction
from profiles.store.outbox import DAY

MAX_SEARCHED_RUNS = 200
RECENT_RUNS = 3  # of a request that was made before, only the latest runs count
MAX_NAME = 40
COOLDOWN_DAYS = 30  # for calls that the agent has twice kept discarding
OTHER_CALLS = "the agent makes other calls for it each time"


@dataclass(frozen=True)
class Proposal:
    """A validated procedure that is not stored yet."""

    procedure: Procedure
    examples: list[TrainingExample]
    earlier_versions: list[Version]  # its earlier versions, the latest first


async def propose(
    validator: CandidateValidator, latest: RecordedRun, versions: Sequence[Version], covered: int
) -> Proposal | None:
    """A procedure with more steps than the `covered` ones.

    None if the run repeats nothing. Raises NotLearnable if it does, and cannot be learned.
    """
    db, turn = validator.executor.ctx.db, validator.turn
    profile, person = turn.profile.name, turn.identity.person
    limit = RECENT_RUNS if latest.job else MAX_SEARCHED_RUNS // 4
    records = await runs.evidence(db, profile, person, latest, limit)
    if not latest.job:
        records += await runs.evidence(
            db, profile, person, latest, MAX_SEARCHED_RUNS, unlearned=True
        )
    pattern = await in_background(_best_pattern, latest, records)
    if pattern is None or len(pattern.outline.steps) <= covered:
        return None
    pattern = await validator.validated(pattern)
    if len(pattern.outline.steps) <= covered:
        return None
    procedure = await in_background(_assembled, validator, pattern)
    own = [v for v in versions if v.person == turn.identity.person or v.stopped_by_person]
    earlier_versions = await in_background(_earlier_versions, procedure, pattern, own)
    if any(version.state == "recalled" for version in earlier_versions):
        return None
    _check_history(procedure, earlier_versions, turn.started_at)
    return Proposal(
        _named(procedure, earlier_versions, versions), pattern.examples, earlier_versions
    )


async def save(tx: Transaction, validator: CandidateValidator, proposal: Proposal) -> Version:
    procedure, examples, turn = proposal.procedure, proposal.examples, validator.turn
    profile, stats = turn.profile.name, VersionStats({}, last_agreed=examples[0].run.id)
    for old in proposal.earlier_versions[:1] if not procedure.for_job else ():
        stats.misses = old.stats.misses
        if old.procedure.calls == procedure.calls:
            stats.wordings, stats.confirmed = dict(old.stats.wordings), old.stats.confirmed
    for example in examples:
        stats.wordings[example.wording] = stats.wordings.get(example.wording, 0) + 1
    version = await store.add(tx, profile, turn.identity.person, procedure, stats, turn.started_at)
    for example in examples:
        await runs.link_to_taught(tx, example.run.id, version.id)
        await findings.clear(tx, profile, example.run.request)
    return version


def _best_pattern(latest: RecordedRun, records: Sequence[Row]) -> Pattern | None:
    tools, asked = {call.tool for call in latest.steps}, wording_of(latest.request, {})
    ordered = [row for _, row in sorted({row["id"]: row for row in records}.items(), reverse=True)]

    def patterns(rows: Iterable[Row]) -> Iterator[Pattern]:
        earlier = (RecordedRun.of(row, latest.context.zone) for row in rows)
        return filter(
            None, (common_pattern(latest, run) for run in earlier if run.skill == latest.skill)
        )

    others = patterns(row for row in ordered if tools & set(row["path"].split()))
    same = [row for row in ordered if latest.job or wording_of(row["input"], {}) == asked]
    if not same:
        best = None
        for found in others:
            if found.rank[0]:
                return found
            best = found if best is None or found.rank > best.rank else best
        if best is None and any(_resembles(latest, row) for row in ordered):
            raise NotLearnable(OTHER_CALLS)
        return best
    if (again := next(patterns(same[:RECENT_RUNS]), None)) is None:
        raise NotLearnable(OTHER_CALLS)
    general = (each for each in others if each.outline.slots and each.rank == again.rank)
    return next((p for p in general if p.examples[0].wording == p.examples[1].wording), again)


def _resembles(latest: RecordedRun, record: Row) -> bool:
    """Whether an unlearned run used the same tools, for a request with half of the same words."""
    ours, theirs = words(latest.request), words(record["input"])
    alike = 2 * len(ours & theirs) >= min(len(ours), len(theirs)) > 0
    path = " ".join(call.tool for call in latest.steps)
    return alike and not record["procedure"] and record["path"] == path


def _assembled(validator: CandidateValidator, pattern: Pattern) -> Procedure:
    outline, examples, exists = pattern.outline, pattern.examples, paths_of(validator.turn.profile)
    latest, runs = examples[0], [each.run for each in examples]
    slots = {
        name: slot_for(
            [each.values[name] for each in examples],
            exists,
            quoted=all(f'"{{{name}}}"' in each.wording for each in examples),
        )
        for name in outline.slots
    }
    phrase = " ".join((outline.example if outline.for_job else latest.wording).split())
    rounds = (
        max(
            min(call.round for call in calls)
            for calls in zip(*(e.calls for e in examples), strict=True)
        )
        + 1
    )
    return replace(
        outline,
        name=outline.skill or _slug(literal_text(phrase)) or "procedure",
        description=phrase[:200],
        trigger=latest.wording,
        slots=slots,
        example_values=latest.values,
        evidence=tuple(run.key for run in runs),
        validated=TESTS,
        usual_calls=rounds + 1,
        usual_tokens=statistics.median_low(r.tokens // max(r.model_calls, 1) for r in runs)
        * (rounds + 1),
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
        if old.for_job or new.for_job:  # a job's key begins with its id
            return old.trigger.partition("/")[0] == new.trigger.partition("/")[0]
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
    ranked = sorted(
        versions, key=lambda each: (not each.stopped_by_person, each.state == "retired")
    )
    name = next((version.procedure.name for version in ranked if is_same_procedure(version)), None)
    return [version for version in versions if version.procedure.name == name]


def _check_history(new: Procedure, earlier_versions: Sequence[Version], now: float) -> None:
    if any(version.state == "paused" for version in earlier_versions):
        raise NotLearnable("its procedure is suspended until you approve it")
    same = [
        version
        for version in earlier_versions
        if version.procedure.calls[: len(new.calls)] == new.calls
    ]
    if any(version.stopped_by_person for version in same):
        raise NotLearnable("it would be the same as a version that a person has turned down")
    discarded = [version for version in same if version.reason == promotion.DISCARDED]
    if sum(version.created_at > now - COOLDOWN_DAYS * DAY for version in discarded) > 1:
        raise NotLearnable(promotion.DISCARDED)


def _named(
    new: Procedure, earlier_versions: Sequence[Version], every: Sequence[Version]
) -> Procedure:
    if earlier_versions:
        latest = max(version.procedure.version for version in earlier_versions)
        return replace(new, name=earlier_versions[0].procedure.name, version=latest + 1)
    used = {version.procedure.name for version in every}
    names = (new.name, *(f"{new.name}-{n}" for n in range(2, len(used) + 2)))
    return replace(new, name=next(name for name in names if name not in used))
