"""How each comparison and each answer moves a version between its states. No I/O."""

from collections.abc import Mapping

from agent.learning.library import WATCHED, Version
from agent.learning.replay import Verdict
from agent.learning.slots import World

RECENT_RUNS = 10
MAX_FAILED_CHECKS = 2
MAX_TRIGGERS = 200
MAX_VALUES = 500
MAX_PROPOSED = 50
DRIFTED = "it has drifted: "
CHANGED_TOOL = "a tool's parameters or effects have changed"
CHANGED_MEMORY = "memory has changed on something that it may rest on"


def note_comparison(
    version: Version, trigger: str, values: Mapping[str, str], verdict: Verdict, record: int
) -> None:
    """The agent has answered a request that the version could have."""
    standing = version.standing
    if version.state not in WATCHED:
        return
    if verdict.kind == "agrees":
        if standing.audit_due:
            standing.audits, standing.since_audit = standing.audits + 1, 0
        if trigger in standing.streaks or len(standing.streaks) < MAX_TRIGGERS:
            standing.streaks[trigger] = standing.streaks.get(trigger, 0) + 1
            standing.faithful.setdefault(trigger, True)
        standing.agreements, standing.last_agreed = standing.agreements + 1, record
        _add_values(version, standing.confirmed, values, MAX_VALUES)
        _note_check(version, "")
    elif verdict.kind == "differs":
        standing.streaks[trigger], standing.faithful[trigger] = 0, False
    elif verdict.kind == "disagrees":
        standing.disagreements += 1
        version.state, version.reason = "suspended", verdict.reason
    elif verdict.kind == "fails":
        _note_check(version, verdict.reason)
    settle(version)


def note_answer(version: Version) -> None:
    version.standing.answers += 1
    version.standing.since_audit += version.procedure.reads_only  # an effect is never audited
    _note_check(version, "")


def note_fault(version: Version, fault: str) -> None:
    _note_check(version, fault)
    if fault in (CHANGED_TOOL, CHANGED_MEMORY) and version.state in WATCHED:
        version.state, version.reason = "suspended", DRIFTED + fault


def note_recall(version: Version, fault: str) -> None:
    version.state, version.reason = "suspended" if fault else "live", fault
    version.standing.recent = []
    settle(version)


def propose(version: Version, trigger: str | None, values: Mapping[str, str]) -> None:
    """From now on such a request goes to the agent, until it has agreed often enough."""
    standing = version.standing
    if trigger and len(standing.streaks) < MAX_TRIGGERS:
        standing.streaks.setdefault(trigger, 0)
    _add_values(version, standing.proposed, values, MAX_PROPOSED)


def settle(version: Version) -> None:
    if version.state in WATCHED:
        cleared = version.approvers or not version.procedure.needs_approval
        version.state = ("live" if cleared else "waiting") if version.standing.tested else "shadow"


def _note_check(version: Version, fault: str) -> None:
    standing = version.standing
    standing.recent = [*standing.recent, not fault][-RECENT_RUNS:]
    standing.failed_checks += bool(fault)
    if fault and standing.recent.count(False) >= MAX_FAILED_CHECKS and version.state in WATCHED:
        version.state, version.reason = "suspended", DRIFTED + fault


def _add_values(
    version: Version, into: dict[str, list[str]], values: Mapping[str, str], most: int
) -> None:
    slots = version.signature(proven=True).slots
    for name, value in values.items():
        slot = slots[name]
        known = value in slot.values if slot.kind == "seen" else slot.read(value, World())
        if slot.confirmable and not known and value not in into.get(name, ()):
            into[name] = [*into.get(name, ()), value][-most:]
