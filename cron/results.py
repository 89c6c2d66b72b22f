"""Ending a run: its row, its report and its job's state, in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.agent import Agent
from agent.history.posts import post
from agent.records import report_mark
from cron import runs, store
from cron.executor import RunOutcome, script_key
from cron.runs import JobRun
from cron.store import ScheduledJob, announce
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.store.database import Transaction
from profiles.store.outbox import OutboxMessage, privately

MAX_FAILURES = 3
FIRST_REST, LONGEST_REST = 60, 3600  # after MAX_FAILURES, and doubled with each further one
MAX_REMEMBERED_CHARACTERS = 16_000


@dataclass(frozen=True)
class RunResult:
    run: JobRun
    planned: ScheduledJob | None
    outcome: RunOutcome
    late: bool = False
    targets: tuple[Address, ...] = ()
    undeliverable: str = ""
    last_refusal: str = ""  # why the previous report reached nobody
    revoked: bool = False


class Results:
    def __init__(self, ctx: HomeContext, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent

    async def record(self, results: Sequence[RunResult]) -> None:
        async with self._ctx.db.transaction() as tx:
            still_open = await runs.still_open(tx, [result.run for result in results])
            for result in results:
                if result.run.key in still_open:
                    await self._record(tx, result)

    async def _record(self, tx: Transaction, result: RunResult) -> None:
        run, planned, outcome = result.run, result.planned, result.outcome
        detail = result.undeliverable if outcome.state == "ran" else outcome.text
        detail, now = self._ctx.redact(detail), self._ctx.clock.now()
        await runs.close(tx, run, outcome.state, detail, result.late, now)
        if outcome.turn:
            await self._agent.conclude(tx, *outcome.turn)
        for key in (run.key, script_key(run)):
            await self._agent.journal.discard(tx, key)
        if planned is None:
            return
        if result.revoked:
            await _halt(tx, planned, outcome.text)
            text = f"I stopped job {run.job} of the profile {run.profile}. {outcome.text}"
            await self._ctx.outbox.notify_owner(tx, f"jobs of {planned.creator}", text)
        elif outcome.state == "failed":
            await self._note_failure(tx, planned, outcome.text)
        elif outcome.state == "silent":
            await store.update(tx, planned, "failures = 0")
        elif outcome.state == "ran":
            await self._deliver(tx, planned, result)
            # Or a job whose chat is gone would spend tokens for ever.
            if why := result.last_refusal:
                await self._note_refusal(tx, planned, f"Its last report was not delivered: {why}")
            else:
                await store.update(tx, planned, "failures = 0")

    async def _deliver(self, tx: Transaction, planned: ScheduledJob, result: RunResult) -> None:
        run, outcome, job = result.run, result.outcome, planned.job
        note = f"_Late: this was due {planned.schedule.show(run.due_at)}._\n\n" * result.late
        mark = await report_mark(tx, run.key) if outcome.turn else ""
        outbox_message = OutboxMessage(
            text=note + outcome.text + mark, profile=run.profile, run=run.key
        )
        # Not its title, which may quote a prompt that other chats have no business with.
        source = f"the scheduled job {job.name or job.id}"
        for address in result.targets:
            await post(
                *(self._ctx, tx, address, outbox_message),
                source=source,
                untrusted=outcome.untrusted,
                sender=planned.creator,
            )
        if job.prompt:
            report = self._ctx.redact(outcome.text)[:MAX_REMEMBERED_CHARACTERS]
            await store.update(
                tx, planned, "report = $3, report_untrusted = $4", report, outcome.untrusted
            )
        if result.undeliverable:
            text = f"{job.label} did not go to all its targets. {result.undeliverable}"
            key = f"job-targets:{run.profile}:{job.id}:{result.undeliverable}"
            await self._tell(tx, planned, text, key)

    async def _note_failure(self, tx: Transaction, planned: ScheduledJob, why: str) -> None:
        """Tell of the first in a row. A job that keeps failing runs less often until it works."""
        await store.update(tx, planned, "failures = failures + 1")
        if not planned.failures:
            more = "\n\nI will try again at its next times, without telling you of each failure."
            text = f"The job {planned.job.label} failed. {why}"
            await self._tell(tx, planned, text + (more if planned.next_at else ""))
        if (excess := planned.failures + 1 - MAX_FAILURES) >= 0:
            rest = min(FIRST_REST * 2**excess, LONGEST_REST)
            if due := planned.due_after(self._ctx.clock.now() + rest):
                later = "next_at = CASE WHEN next_at < $3 THEN $3 ELSE next_at END"
                await store.update(tx, planned, later, due)

    async def _note_refusal(self, tx: Transaction, planned: ScheduledJob, why: str) -> None:
        """A chat that is gone does not come back by itself."""
        if planned.failures + 1 < MAX_FAILURES or planned.halted:
            await self._note_failure(tx, planned, why)
            return
        job = planned.job
        await _halt(tx, planned, f"It failed {MAX_FAILURES} times in a row.")
        text = f"I paused {job.label} after {MAX_FAILURES} failures in a row. {why}"
        await self._tell(tx, planned, f"{text}\n\n`/cron resume {job.id}` starts it again.")

    async def _tell(self, tx: Transaction, planned: ScheduledJob, text: str, key: str = "") -> None:
        outbox_message = OutboxMessage(text=text, profile=planned.profile)
        await self._ctx.outbox.add(tx, privately(planned.creator), outbox_message, key)


async def _halt(tx: Transaction, planned: ScheduledJob, why: str) -> None:
    await store.update(tx, planned, "halted = $3, next_at = NULL", why)
    announce(tx, planned.profile)
