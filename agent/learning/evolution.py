"""The evolution worker's lane: it looks at each new record of one profile, in order."""

import asyncio
import json
import logging
from dataclasses import dataclass, replace

from agent.learning import findings, promotion, savings, synthesis
from agent.learning.desk import ask_for_approval
from agent.learning.followups import leaned, turns_before
from agent.learning.library import Hit, Library, Version, changing, recall_earlier
from agent.learning.performer import Performer
from agent.learning.replay import Verdict, compare
from agent.learning.results import Stop
from agent.learning.runs import Lesson, Run
from agent.learning.savings import Cost
from agent.learning.shelf import Shelf, world_of
from agent.learning.slots import World, fold
from agent.learning.tracing import fit, phrasing
from agent.learning.trials import Trials
from agent.learning.triggers import bare
from agent.safety.sandbox import Sandbox
from agent.turn import IterationBudget, Turn
from profiles.identity import Address
from profiles.profile import Profile
from profiles.store.database import Row, StoreError, Transaction

SURVEYED = 200
REPHRASED_SECONDS = 60

log = logging.getLogger(__name__)


async def evolve(performer: Performer, sandbox: Sandbox, profile: str) -> None:
    db = performer.household.db
    pending = "SELECT * FROM records WHERE profile = $1 AND pending ORDER BY id LIMIT 1"
    while record := await db.one(pending, profile):
        try:
            opened = await performer.household.profiles.open(profile)
            await _Examination(performer, sandbox, opened, record).run()
        except StoreError:
            raise
        except Exception:  # a record that cannot be learned from must not hold up the others
            log.exception("Cannot learn from %s", record["run"])
        # If a person has had their say meanwhile, it is looked at again.
        done = "UPDATE records SET pending = FALSE WHERE id = $1 AND outcome = $2"
        await db.execute(done, record["id"], record["outcome"])
    for version in await Library(db, profile).versions():
        if version.state == "recalled":
            await _recall(performer, profile, version)


async def _recall(performer: Performer, profile: str, version: Version) -> None:
    db, fault = performer.household.db, "nobody is left whose rights it could be tried with"
    latest = (
        "SELECT * FROM records WHERE profile = $1 ORDER BY procedure = $2 DESC, id DESC LIMIT 1"
    )
    if record := await db.one(latest, profile, version.id):
        opened = await performer.household.profiles.open(profile)
        try:
            if turn := await _turn_like(performer, opened, record):
                await performer.dry_run(turn, version.procedure)
                fault = ""
        except Stop as stop:
            fault = f"in a dry run, {stop}"
    async with db.transaction() as tx, changing(tx, profile, version.id) as found:
        if found and found.state == "recalled":
            promotion.note_recall(found, fault)


async def _turn_like(performer: Performer, profile: Profile, record: Row) -> Turn | None:
    """A turn with the rights that the record's person has now."""
    household = performer.household
    if (person := await household.people.get(record["person"])) is None:
        return None
    address, private = Address.parse(record["address"]), bool(record["private"])
    identity = household.people.identify(person, person.id, address, private)
    return Turn(
        key=f"learning:{record['run']}",
        kind="task",
        identity=replace(identity, profile=profile.name),
        profile=profile,
        started_at=household.clock.now(),
        iterations=IterationBudget(0),
    )


@dataclass(frozen=True)
class _Comparison:
    hit: Hit
    verdict: Verdict


class _Examination:
    def __init__(
        self, performer: Performer, sandbox: Sandbox, profile: Profile, record: Row
    ) -> None:
        self._performer, self._sandbox, self._household = performer, sandbox, performer.household
        self._db, self._profile, self._record = performer.household.db, profile, record
        self._run = Run.of(record, profile.zone)
        self._world = world_of(profile, self._run.scene.at)

    async def run(self) -> None:
        record, run = self._record, self._run
        by_agent = record["route"] in ("agent", "audit") and record["usable"]
        teaches = by_agent and bool(run.steps) and run.outcome in ("success", "unknown")
        comparisons = await self._compare() if teaches else []
        if not record["counted"]:
            found = await self._survey()
            async with self._db.transaction() as tx:
                if await tx.one(
                    "UPDATE records SET counted = TRUE WHERE id = $1 AND profile = $2 RETURNING id",
                    *(run.id, self._profile.name),
                ):
                    await self._count(tx, comparisons)
                    for finding in found:
                        await findings.save(tx, self._profile.name, finding, run.scene.at)
        agreed = any(each.verdict.kind == "agrees" for each in comparisons)
        if (
            teaches
            and not agreed
            and (turn := await _turn_like(self._performer, self._profile, record))
        ):
            await synthesis.consider(Trials(self._performer, self._sandbox, turn), run)

    async def _compare(self) -> list[_Comparison]:
        run, shelf = self._run, Shelf(await Library(self._db, self._profile.name).watched())

        def with_those_that_read_it() -> list[_Comparison]:
            hits = shelf.watching(run.request, run.routine, self._world)
            lessons = ((hit, Lesson(run, hit.values, hit.trigger)) for hit in hits)
            return [_Comparison(hit, compare(hit.version.procedure, each)) for hit, each in lessons]

        if not shelf.versions:
            return []
        known = await asyncio.to_thread(with_those_that_read_it)
        if run.routine or any(each.verdict.kind == "agrees" for each in known):
            return known
        compared = {each.hit.version.id for each in known}
        others = (v for v in shelf.versions.values() if v.id not in compared)
        fitting = (_as_new_request(v, run, self._world) for v in others if not v.procedure.for_job)
        for new in await asyncio.to_thread(lambda: [each for each in fitting if each]):
            before = await turns_before(self._db, self._profile.name, run)
            procedure, trigger = new.hit.version.procedure, new.hit.trigger
            if not await asyncio.to_thread(leaned, procedure, trigger, run, before):
                return [*known, new]
        return known

    async def _count(self, tx: Transaction, comparisons: list[_Comparison]) -> None:
        run, profile = self._run, self._profile.name
        await self._count_route(tx)
        await self._note_rephrasing(tx)
        for each in comparisons:
            hit = each.hit
            async with changing(tx, profile, hit.version.id) as version:
                if version is None:
                    continue
                state = version.state
                promotion.note_comparison(version, hit.trigger, hit.values, each.verdict, run.id)
                await self._follow_up(tx, version, state)
            if each.verdict.kind == "agrees":
                await tx.execute(
                    "UPDATE records SET procedure = $2 WHERE id = $1", run.id, version.id
                )

    async def _count_route(self, tx: Transaction) -> None:
        record, run, profile = self._record, self._run, self._profile.name
        detail, route = json.loads(record["detail"]), record["route"]
        name, avoided, spent = "", savings.NOTHING, Cost(*detail["overhead"])
        answered = route in ("match", "paraphrase")
        async with changing(tx, profile, record["procedure"]) as version:
            if version:
                state, procedure = version.state, version.procedure
                if answered:
                    promotion.note_answer(version)
                if route == "paraphrase" and record["usable"] and run.outcome != "failure":
                    trigger = phrasing(procedure, run.request, detail["values"])
                    promotion.propose(version, trigger, detail["values"])
                if record["fault"]:
                    promotion.note_fault(version, record["fault"])
                if answered or route == "audit":
                    avoided = Cost(procedure.usual_calls, procedure.usual_tokens)
                    spent = Cost(run.model_calls, run.tokens)
                name = procedure.name
                await self._follow_up(tx, version, state)
        await savings.count(
            tx, profile, run.scene.at, name, spent=spent, avoided=avoided, answers=int(answered)
        )

    async def _follow_up(self, tx: Transaction, version: Version, before: str) -> None:
        if version.state == "waiting" != before:
            person, asked_at = self._record["person"], Address.parse(self._record["address"])
            address = await self._household.people.still_at(person, asked_at)
            await ask_for_approval(self._household, tx, self._profile.name, version, address)
        if before == "live" and version.reason.startswith(promotion.DRIFTED):
            await recall_earlier(tx, self._profile.name, version)

    async def _note_rephrasing(self, tx: Transaction) -> None:
        """Asking for the same again at once, in other words, is a weak sign of a poor answer."""
        run = self._run
        record = await tx.one(
            """SELECT * FROM records WHERE profile = $1 AND session = $2 AND id < $3
               AND started_at > $4 - seconds ORDER BY id DESC LIMIT 1""",
            *(self._profile.name, run.session, run.id, run.scene.at - REPHRASED_SECONDS),
        )
        if record and record["outcome"] == "unknown" and run.steps:
            before = Run.of(record, run.scene.zone)
            same = [s.arguments for s in before.steps] == [s.arguments for s in run.steps]
            if same and fold(bare(before.request)) != fold(bare(run.request)):
                await tx.execute(
                    "UPDATE records SET outcome = 'partial', observed = 'partial' WHERE id = $1",
                    before.id,
                )

    async def _survey(self) -> list[findings.Finding]:
        latest = self._run
        if not any(call.failed or call.seconds >= findings.SLOW_SECONDS for call in latest.calls):
            return []
        records = await self._db.all(
            """SELECT * FROM records WHERE profile = $1 AND calls <> '[]' AND id <= $2
               ORDER BY id DESC LIMIT $3""",
            *(self._profile.name, latest.id, SURVEYED),
        )

        def survey() -> list[findings.Finding]:
            runs = [Run.of(record, latest.scene.zone) for record in records]
            return [*findings.recurring_errors(latest, runs), *findings.slowdowns(latest, runs)]

        return await asyncio.to_thread(survey)


def _as_new_request(version: Version, run: Run, world: World) -> _Comparison | None:
    """A new value for a known phrasing, or a new phrasing that got the very same reply."""
    if (lesson := fit(version.procedure, run)) is None:
        return None
    trigger = lesson.phrasing
    for name, slot in version.procedure.slots.items():
        if not slot.confirmable and not slot.read(lesson.values[name], world):
            return None
    verdict = compare(version.procedure, lesson)
    if verdict.kind == "agrees" and (verdict.word_for_word or trigger in version.standing.streaks):
        return _Comparison(Hit(version, trigger, lesson.values), verdict)
    return None
