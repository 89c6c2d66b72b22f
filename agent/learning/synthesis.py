"""From runs that repeat to a validated version in shadow, or to the reason why not."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from agent.learning import candidates, findings, library, savings
from agent.learning.extraction import MIN_RUNS, extract, extract_reworded
from agent.learning.followups import leaned, turns_before
from agent.learning.library import ROLLED_BACK, WATCHED, Library, Standing, Version
from agent.learning.procedure import Procedure
from agent.learning.promotion import DRIFTED
from agent.learning.replay import compare
from agent.learning.results import format_of, looks_like_an_error
from agent.learning.runs import Run
from agent.learning.slots import World
from agent.learning.tracing import Pattern, fit
from agent.learning.trials import Trials
from agent.learning.triggers import Matcher, Signature
from agent.learning.validation import Refused
from agent.records import CORRECTED
from profiles.store.database import Transaction

MAX_STEPS = 8
SEARCHED = 100
TESTS = ("static", "replay", "mutation", "regression", "dry run")


async def consider(trials: Trials, latest: Run) -> None:
    """Look for a procedure that would have done what the agent has just done."""
    db, profile, now = trials.db, trials.profile, trials.turn.started_at
    if (pattern := await _pattern(trials, latest)) is None:
        return
    versions = await Library(db, profile).versions()
    family = await asyncio.to_thread(_family, pattern, versions, trials.world)
    if not (patterns := _worth_trying(pattern, family)):
        return
    subject = " ".join(latest.request.split())[:80] if latest.routine else pattern.outline.trigger
    name, refusal = "", None
    try:
        candidate = await _candidate(trials, patterns, family)
    except Refused as refused:
        candidate, refusal = None, findings.Finding("not learned", subject, f"Because {refused}.")
    async with db.transaction() as tx:
        still = "SELECT 1 FROM records WHERE id = $1 AND profile = $2 AND usable"
        if not await tx.value(still, latest.id, profile):
            return  # it was erased meanwhile, or merged into another profile
        if refusal and not pattern.reworded:  # those would be a finding for each phrasing
            await findings.save(tx, profile, refusal, now)
        elif candidate:
            name = await _shelve(tx, trials, _named(candidate, family, versions), family, pattern)
            await tx.execute(
                "DELETE FROM findings WHERE profile = $1 AND subject = $2", profile, subject
            )
        spent = savings.Cost(trials.turn.spending.model_calls, trials.turn.spending.tokens)
        await savings.count(tx, profile, now, name, spent=spent)


async def _pattern(trials: Trials, latest: Run) -> Pattern | None:
    if not 0 < len(latest.steps) <= MAX_STEPS or not _is_sound(latest):
        return None
    # A procedure's own runs are no evidence, and nor is a run that anything speaks against.
    records = await trials.db.all(
        """SELECT * FROM records WHERE profile = $1 AND path = $2 AND routine = $3 AND id <> $4
           AND usable AND route IN ('agent', 'audit') AND outcome IN ('success', 'unknown')
           ORDER BY id DESC LIMIT $5""",
        *(trials.profile, latest.path, latest.routine, latest.id, SEARCHED),
    )

    def search() -> Pattern | None:
        earlier = (Run.of(record, latest.scene.zone) for record in records)
        alike = [run for run in earlier if _is_sound(run) and _formats(run) == _formats(latest)]
        ways = (extract, extract_reworded)
        return next(filter(None, (way(latest, alike, trials.world) for way in ways)), None)

    return await asyncio.to_thread(search) if len(records) + 1 >= MIN_RUNS else None


async def _check_alone(trials: Trials, pattern: Pattern) -> None:
    outline = pattern.outline
    for lesson in () if outline.for_job else pattern.lessons:
        before = await turns_before(trials.db, trials.profile, lesson.run)
        trigger = lesson.phrasing or outline.trigger
        if await asyncio.to_thread(leaned, outline, trigger, lesson.run, before):
            raise Refused("it seems to lean on what was said before it")


def _is_sound(run: Run) -> bool:
    return not any(looks_like_an_error(step.result) for step in run.steps)


def _formats(run: Run) -> list[str]:
    return [format_of(step.result) for step in run.steps]


def _family(pattern: Pattern, versions: Sequence[Version], world: World) -> list[Version]:
    """The versions of the procedure that the new one would be a version of, the latest first."""
    outline = pattern.outline

    def reads(one: Procedure, other: Procedure) -> bool:
        matcher = Matcher([Signature("", (one.trigger,), one.slots)])
        return bool(matcher.readings(other.example, world))

    def is_kin(version: Version) -> bool:
        old = version.procedure
        if old.for_job or outline.for_job:  # a job's key begins with its id
            return old.trigger.partition("/")[0] == outline.trigger.partition("/")[0]
        if version.turned_down and _answers_alike(old, pattern.lessons[0].run):
            return True
        if pattern.reworded:
            return fit(old, pattern.lessons[0].run) is not None
        known = outline.trigger in version.standing.streaks
        return known or reads(old, outline) or reads(outline, old)

    # What a person has stopped comes first, and what a merge has set aside comes last.
    ranked = sorted(versions, key=lambda each: (not each.turned_down, each.state == "retired"))
    name = next((version.procedure.name for version in ranked if is_kin(version)), None)
    return [version for version in versions if version.procedure.name == name]


def _answers_alike(procedure: Procedure, run: Run) -> bool:
    lesson = fit(procedure, run) if procedure.judge is None else None
    return lesson is not None and compare(procedure, lesson).kind == "agrees"


def _worth_trying(pattern: Pattern, family: Sequence[Version]) -> list[Pattern]:
    if any(version.state in ("paused", "recalled") for version in family):
        return []
    same = [version for version in family if pattern.outline.trigger in version.standing.streaks]
    if not same and any(v.turned_down and not v.procedure.for_job for v in family):
        return []
    if pattern.reworded and (same := list(family)) and not same[0].reason.startswith(DRIFTED):
        return []  # other words never get round a procedure that is there, or was turned down
    if not same:
        return [pattern]
    since = max(version.standing.last_agreed for version in same)
    fresh = [lesson for lesson in pattern.lessons if lesson.run.id > since]
    if len(fresh) < MIN_RUNS:
        return []
    # A repair must explain the runs from before the failure too, unless the world has changed.
    drifted = same[0].reason.startswith(DRIFTED) and fresh != pattern.lessons
    return [pattern, replace(pattern, lessons=fresh)] if drifted else [pattern]


async def _candidate(
    trials: Trials, patterns: Sequence[Pattern], family: Sequence[Version]
) -> Procedure | None:
    await _check_alone(trials, patterns[0])
    outline = await trials.outline(patterns[-1])
    bodies = [candidates.sort_evidence(replace(each, outline=outline)) for each in patterns]
    if not (evidences := [evidence for evidence in bodies if evidence]):
        return None
    live = [version.procedure for version in family if version.state == "live"]
    if any(len(old.slots) > len(outline.slots) for old in live):
        raise Refused("it would serve fewer requests than the version that is live")
    await trials.check_routing(outline, {version.id for version in family})
    if (candidate := await trials.best(evidences)) is None:
        return None
    for version in (each for each in family if each.procedure.acts_like(candidate)):
        if version.reason in (CORRECTED, ROLLED_BACK):
            raise Refused("it would be the same as a version that a person has turned down")
        if version.state in WATCHED:
            return None
    return replace(candidate, validated=TESTS)


def _named(candidate: Procedure, family: Sequence[Version], every: Sequence[Version]) -> Procedure:
    if family:
        latest = max(version.procedure.version for version in family)
        return replace(candidate, name=family[0].procedure.name, version=latest + 1)
    taken = {version.procedure.name for version in every}
    names = (candidate.name, *(f"{candidate.name}-{n}" for n in range(2, len(taken) + 2)))
    return replace(candidate, name=next(name for name in names if name not in taken))


async def _shelve(
    tx: Transaction,
    trials: Trials,
    procedure: Procedure,
    family: Sequence[Version],
    pattern: Pattern,
) -> str:
    lessons = [lesson for lesson in pattern.lessons if lesson.run.key in procedure.evidence]
    phrasings = [procedure.trigger, *filter(None, (lesson.phrasing for lesson in lessons))]
    standing = Standing(
        streaks=dict.fromkeys(phrasings, 0),
        faithful=dict.fromkeys(phrasings, True),
        last_agreed=pattern.lessons[0].run.id,
    )
    for old in family[:1] if not procedure.for_job else ():
        alike = old.procedure.slots.keys() == procedure.slots.keys()
        if alike and (procedure.trigger in old.standing.streaks or not pattern.reworded):
            # Its phrasings have to be earned again, and its values do not.
            standing.streaks |= dict.fromkeys(old.standing.agreed, 0)
            slots = old.signature(proven=True).slots.items()
            standing.confirmed = {name: list(slot.values) for name, slot in slots}
    version = await library.add(tx, trials.profile, procedure, standing, trials.turn.started_at)
    for run in procedure.evidence:
        await tx.execute("UPDATE records SET procedure = $2 WHERE run = $1", run, version)
    return procedure.name
