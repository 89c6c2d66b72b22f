"""A version of a procedure: its state, its stats, and how a run changes them. No I/O."""

from dataclasses import dataclass, field, replace
from typing import Literal

from agent.learning.procedure.model import Procedure
from agent.learning.procedure.replay import TrainingExample
from agent.learning.procedure.slots import Slot
from agent.learning.procedure.templates import wording_of
from agent.records import CORRECTED

RECENT_RUNS = 5
MAX_DISCARDS = 4  # among the recent runs
MAX_WORDINGS = 200
MAX_VALUES = 500
MAX_MISSES = 50
CODE_LENGTH = 8
DISCARDED = "the agent kept discarding its reads"
ROLLED_BACK = "a person rolled it back"

# waiting    it needs a person's approval
# live       its steps run
# suspended  it failed, and a new version may take its place
# paused     a person suspended it, and nothing takes its place
# retired    another version has taken its place
State = Literal["waiting", "live", "suspended", "paused", "retired"]
ACTIVE = ("waiting", "live")


@dataclass
class VersionStats:
    """The wordings and values that a version has gained, and the counts of its runs."""

    wordings: dict[str, int]  # how often the agent has made its calls for each
    confirmed: dict[str, list[str]] = field(default_factory=dict)  # further values, by slot
    misses: list[str] = field(default_factory=list)  # requests that it wrongly matched
    answers: int = 0
    reads_first: int = 0  # of the answers; the others were stored replies
    wasted: int = 0
    agreements: int = 0
    audits: int = 0
    disagreements: int = 0
    failed_checks: int = 0
    recent: list[bool] = field(default_factory=list)  # whether the latest runs' reads were kept
    last_agreed: int = 0  # a record's id
    varied: bool = False  # its results have differed from its receipt
    last_was_stored: bool = False
    why_not_stored: str = ""


@dataclass
class Version:
    """A procedure as it is stored."""

    id: str
    procedure: Procedure
    person: str  # whose runs taught it
    state: State
    stats: VersionStats
    created_at: float
    reason: str = ""
    approvers: frozenset[str] = frozenset()

    @property
    def code(self) -> str:
        return self.id[:CODE_LENGTH]

    @property
    def stopped_by_person(self) -> bool:
        """Whether a person has stopped it, and no other version has replaced it."""
        by_hand = self.state == "suspended" and self.reason in (CORRECTED, ROLLED_BACK)
        return by_hand or self.state == "paused"

    @property
    def may_act(self) -> bool:
        """A GET that always gets the same short answer may be switching a lamp on."""
        return bool(self.procedure.receipt) and not self.stats.varied

    @property
    def slots(self) -> dict[str, Slot]:
        return {
            name: replace(slot, values=(*slot.values, *self.stats.confirmed.get(name, ())))
            for name, slot in self.procedure.slots.items()
        }

    def serves(self, person: str) -> bool:
        taught = person == self.person and not self.procedure.needs_approval
        return self.state == "live" and (taught or person in self.approvers)

    def activate(self) -> None:
        self.state, self.reason, self.stats.recent = "live", "", []

    def suspend(self, reason: str) -> None:
        if self.state in ACTIVE:
            self.state, self.reason = "suspended", reason

    def count_agreement(self, example: TrainingExample) -> None:
        """The agent has made the version's calls, or has answered from them."""
        stats, slots = self.stats, self.slots
        stats.agreements, stats.last_agreed = stats.agreements + 1, example.run.id
        stats.varied |= bool(self.procedure.receipt) and example.receipt != self.procedure.receipt
        times = stats.wordings.pop(example.wording, 0) + 1
        stats.wordings = dict([*stats.wordings.items(), (example.wording, times)][-MAX_WORDINGS:])
        self.forget_miss(example.run.request)
        for name, value in example.values.items():
            if value not in slots[name].values:
                stats.confirmed[name] = [*stats.confirmed.get(name, ()), value][-MAX_VALUES:]

    def count_use(self, *, kept: bool) -> None:
        self.stats.recent = [*self.stats.recent, kept][-RECENT_RUNS:]
        if self.stats.recent.count(False) >= MAX_DISCARDS:
            self.suspend(DISCARDED)

    def add_miss(self, request: str) -> None:
        self.stats.misses = [*self.stats.misses, wording_of(request, {})][-MAX_MISSES:]

    def forget_miss(self, request: str) -> None:
        self.stats.misses = [each for each in self.stats.misses if each != wording_of(request, {})]
