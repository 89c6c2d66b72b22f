"""The learning worker, which processes each new record of one profile, in order."""

import logging
from dataclasses import dataclass, replace

from agent.learning.induction import synthesis
from agent.learning.induction.stats import count_run
from agent.learning.induction.validation import CandidateValidator, NotLearnable
from agent.learning.procedure import findings, runs
from agent.learning.procedure.findings import LearningFinding, subject_of
from agent.learning.procedure.model import MAX_REQUEST
from agent.learning.procedure.replay import TrainingExample, replay
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.store import ProcedureEditor, ProcedureStore
from agent.learning.procedure.version import ACTIVE, Version
from agent.learning.routing.executor import ProcedureExecutor
from agent.learning.service import approval_request
from agent.sandbox import Sandbox
from agent.turn import Turn
from profiles.base.threads import in_background
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.profile import Profile
from profiles.store.database import Row, StoreError

Agreement = tuple[Version, TrainingExample]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LearningWorker:
    """The learning from each record: agreements with known versions, or a new version."""

    ctx: HomeContext
    executor: ProcedureExecutor
    sandbox: Sandbox

    async def process(self, profile: str) -> None:
        while record := await runs.next_pending(self.ctx.db, profile):
            try:
                await self._process(await self.ctx.profiles.open(profile), record)
            except StoreError:
                raise
            except Exception:  # a record that cannot be learned from must not hold up the others
                log.exception("Cannot learn from %s", record["run"])
            await runs.mark_processed(self.ctx.db, record)

    async def _process(self, profile: Profile, record: Row) -> None:
        db, zone = self.ctx.db, profile.zone
        counted = record if record["counted"] else await count_run(db, RecordedRun.of(record, zone))
        run = counted and RecordedRun.of(counted, zone)
        if not run or not run.calls or run.route not in ("agent", "reads"):
            return
        try:
            if reason := _why_unusable(run):
                if run.request and not run.version and await runs.was_asked_before(db, run):
                    raise NotLearnable(reason)
            elif run.steps and (turn := await self._turn_for(profile, run, record["private"])):
                await self._learn(run, turn)
        except NotLearnable as error:
            finding = LearningFinding("not learned", subject_of(run.request), f"Because {error}.")
            async with db.transaction(run.profile) as tx:
                if await runs.is_unchanged(tx, run):
                    await findings.save(tx, run.profile, finding, run.context.at)

    async def _turn_for(self, profile: Profile, run: RecordedRun, private: int) -> Turn | None:
        """A turn with the rights that the run's person has now."""
        if (person := await self.ctx.people.get(run.person)) is None:
            return None
        address = Address.parse(run.context.address)
        identity = await self.ctx.people.identify(person, person.id, address, bool(private))
        return Turn(
            key=f"learning:{run.key}",
            kind="task",
            identity=replace(identity, profile=profile.name),
            profile=profile,
            started_at=self.ctx.clock.now(),
        )

    async def _learn(self, run: RecordedRun, turn: Turn) -> None:
        validator = await CandidateValidator.of(self.executor, self.sandbox, turn, run)
        versions = await ProcedureStore(self.ctx.db, run.profile).versions()
        agreed = await in_background(_agreeing, run, validator, versions)
        for version, example in agreed:
            await self._count_agreement(run, version.id, example)
        covered = max((len(version.procedure.steps) for version, _ in agreed), default=0)
        if len(run.steps) <= max(covered, 0 if run.wasted else run.detail.get("steps", 0)):
            return
        try:
            if proposal := await synthesis.propose(validator, run, versions, covered):
                await self._save(run, proposal, turn)
        except NotLearnable:
            if not covered:
                raise

    async def _count_agreement(self, run: RecordedRun, id: str, example: TrainingExample) -> None:
        async with self.ctx.db.transaction(run.profile) as tx:
            store = ProcedureEditor(tx, run.profile)
            if (version := await store.get(id)) and version.stats.last_agreed < run.id:
                version.count_agreement(example)
                await store.save(version)
            await runs.link(tx, run, id)
            await findings.delete(tx, run.profile, subject_of(run.request))
            # The version whose reads came first in vain loses the wording.
            other = run.wasted and run.version != id and await store.get(run.version)
            if other and len(other.stats.wordings) > 1:
                other.stats.wordings.pop(example.wording, None)
                await store.save(other)

    async def _save(self, run: RecordedRun, proposal: synthesis.Proposal, turn: Turn) -> None:
        address = turn.identity.address
        if proposal.procedure.needs_approval:
            address = await self.ctx.people.reply_address(run.person, address)
        async with self.ctx.db.transaction(run.profile) as tx:
            if not await runs.is_unchanged(tx, run):
                return
            store = ProcedureEditor(tx, run.profile)
            new = await store.add(run.person, proposal.procedure, proposal.stats, turn.started_at)
            for taught in proposal.runs:
                await runs.link(tx, taught, new.id)
                await findings.delete(tx, run.profile, subject_of(taught.request))
            if new.state == "waiting":
                request = approval_request(run.profile, new)
                await self.ctx.outbox.add(tx, address, request, f"learned:{run.profile}:{new.id}")


def _agreeing(
    run: RecordedRun, validator: CandidateValidator, versions: list[Version]
) -> list[Agreement]:
    """The live version and the waiting version that account for most of the run."""
    reads, found = replace(run, calls=tuple(validator.leading_reads(run))), list[Agreement]()
    for version in versions:
        procedure = version.procedure
        theirs = version.state in ACTIVE and run.person in (version.person, *version.approvers)
        serves = theirs and (procedure.job_binding, procedure.skill) == (run.job, run.skill)
        if serves and (example := replay(procedure, run if procedure.effects else reads)):
            found.append((version, example))

    def rank(agreement: Agreement) -> tuple[int, bool]:
        version, example = agreement
        return len(example.calls), example.wording in version.stats.wordings

    by_state = ([each for each in found if each[0].state == state] for state in ACTIVE)
    return [max(each, key=rank) for each in by_state if each]


def _why_unusable(run: RecordedRun) -> str:
    """Why a run cannot be learned from. Empty if it can."""
    if not run.usable:
        return "it came with a file, a quotation, a script's output or tools of its own"
    if run.outcome not in ("success", "unknown"):
        return "its runs fail, or were marked as wrong"
    if not run.job and len(run.request) > MAX_REQUEST:
        return f"it is longer than {MAX_REQUEST} characters"
    return ""
