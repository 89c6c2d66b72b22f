"""The rules that update a version's stats after a run, and that suspend it. No I/O."""

from agent.learning.procedure.replay import TrainingExample
from agent.learning.procedure.store import ACTIVE, Version
from agent.learning.procedure.templates import wording_of

RECENT_RUNS = 5
MAX_DISCARDS = 4  # among the recent runs
MAX_WORDINGS = 200
MAX_VALUES = 500
MAX_MISSES = 50
DISCARDED = "the agent kept discarding its reads"
CHANGED_TOOL = "a tool's parameters or effects have changed"


def count_agreement(version: Version, example: TrainingExample) -> None:
    """The agent has made the version's calls, or has answered from them."""
    stats, slots = version.stats, version.slots
    stats.agreements, stats.last_agreed = stats.agreements + 1, example.run.id
    stats.varied |= bool(version.procedure.receipt) and example.receipt != version.procedure.receipt
    times = stats.wordings.pop(example.wording, 0) + 1
    stats.wordings = dict([*stats.wordings.items(), (example.wording, times)][-MAX_WORDINGS:])
    stats.misses = [each for each in stats.misses if each != wording_of(example.run.request, {})]
    for name, value in example.values.items():
        if value not in slots[name].values:
            stats.confirmed[name] = [*stats.confirmed.get(name, ()), value][-MAX_VALUES:]


def count_answer(version: Version, *, stored: bool) -> None:
    version.stats.answers += 1
    version.stats.reads_first += not stored
    _count_use(version, kept=True)


def count_wasted_reads(version: Version, request: str | None, *, discarded: bool) -> None:
    """Count wasted reads. `request`, a wrong guess of the matcher, is not matched again."""
    stats = version.stats
    stats.wasted += 1
    if request:
        stats.misses = [*stats.misses, wording_of(request, {})][-MAX_MISSES:]
    if discarded:
        _count_use(version, kept=False)


def count_failed_check(version: Version, fault: str) -> None:
    version.stats.failed_checks += 1
    _suspend(version, fault)


def _count_use(version: Version, *, kept: bool) -> None:
    version.stats.recent = [*version.stats.recent, kept][-RECENT_RUNS:]
    if version.stats.recent.count(False) >= MAX_DISCARDS:
        _suspend(version, DISCARDED)


def _suspend(version: Version, reason: str) -> None:
    if version.state in ACTIVE:
        version.state, version.reason = "suspended", reason
