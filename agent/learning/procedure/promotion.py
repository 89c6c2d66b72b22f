"""What each run adds to a version's stats, and when that suspends it. No I/O."""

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


def note_agreement(version: Version, example: TrainingExample) -> None:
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


def note_answer(version: Version, *, stored: bool) -> None:
    version.stats.answers += 1
    version.stats.reads_first += not stored
    _note_use(version, kept=True)


def note_waste(version: Version, request: str | None, *, discarded: bool) -> None:
    """`request` was only similar to its wordings, and goes to the agent the next time."""
    stats = version.stats
    stats.wasted += 1
    if request:
        stats.misses = [*stats.misses, wording_of(request, {})][-MAX_MISSES:]
    if discarded:
        _note_use(version, kept=False)


def note_fault(version: Version, fault: str) -> None:
    version.stats.failed_checks += 1
    _suspend(version, fault)


def _note_use(version: Version, *, kept: bool) -> None:
    version.stats.recent = [*version.stats.recent, kept][-RECENT_RUNS:]
    if version.stats.recent.count(False) >= MAX_DISCARDS:
        _suspend(version, DISCARDED)


def _suspend(version: Version, reason: str) -> None:
    if version.state in ACTIVE:
        version.state, version.reason = "suspended", reason
