"""The search of recent runs for findings: errors that recur, their fixes, and slowdowns."""

import difflib
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from agent.learning.procedure.findings import LearningFinding
from agent.learning.procedure.model import SHELL, text_of
from agent.learning.procedure.runs import RecordedCall, RecordedRun, with_calls
from agent.learning.routing.hints import error_of
from profiles.base.threads import in_background
from profiles.store.database import Queries

MAX_RUNS = 200
MIN_RUNS = 3
MIN_FIXES = 2
FIX_SHARE = 2 / 3  # of the runs that got past the error
SLOW_SECONDS = 2
SLOW_FACTOR = 3
LONG_INPUT = 1000
MAX_CHANGE = 80
_HOST = re.compile(r"https?://([\w.-]+)")
_ENDING = re.compile(r"(?<![\w.:/-])[\w./-]*\w(\.[a-z]\w{1,4})(?![\w./])")


async def survey(db: Queries, latest: RecordedRun) -> list[LearningFinding]:
    if not any(call.failed or call.seconds >= SLOW_SECONDS for call in latest.calls):
        return []
    records = await with_calls(db, latest, MAX_RUNS)

    def search() -> list[LearningFinding]:
        runs = [RecordedRun.of(record, latest.context.zone) for record in records]
        return [*_recurring(latest, runs), *_slowdowns(latest, runs)]

    return await in_background(search)


def _recurring(latest: RecordedRun, runs: Sequence[RecordedRun]) -> Iterator[LearningFinding]:
    """Those of the latest run's errors that recur in `runs`, which include it."""
    errors = [_errors(run) for run in runs]
    for error in _errors(latest):
        if (times := len(seen := [each[error] for each in errors if error in each])) < MIN_RUNS:
            continue
        fixes = Counter(fix for fix in seen if fix is not None)
        fix, count = next(iter(fixes.most_common(1)), ("", 0))
        if fix and count >= max(MIN_FIXES, FIX_SHARE * fixes.total()):
            text = f"In {count} of {times} earlier runs, it worked {fix}."
            yield LearningFinding("fix", error, text)
        else:
            yield LearningFinding("error", error, f"Seen in {times} runs.")


def _errors(run: RecordedRun) -> dict[str, str | None]:
    """Each error, with the change that made its call work: empty if unknown, None if none did."""
    found: dict[str, str | None] = {}
    for place, call in enumerate(run.calls):
        if call.failed and (error := error_of(call.tool, call.arguments, call.result)):
            later = enumerate(run.calls[place:], place)
            at = next((n for n, c in later if c.tool == call.tool and not c.failed), None)
            if at is None or run.outcome == "failure":
                found[error] = None
            else:
                # What untrusted text has talked the agent into must not become advice.
                tainted = any(each.untrusted for each in run.calls[:at])
                found[error] = "" if tainted else _change(call, run.calls[at])
    return found


def _change(failed: RecordedCall, worked: RecordedCall) -> str:
    before, after = _pieces(failed), _pieces(worked)
    changes = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        old, new = " ".join(before[a:b]), " ".join(after[c:d])
        ways = {"replace": f"with `{new}` for `{old}`", "insert": f"with `{new}`"}
        if kind != "equal":
            changes.append(ways.get(kind, f"without `{old}`"))
    summary = " and ".join(changes) or "when it was simply tried again"
    return summary if len(summary) <= MAX_CHANGE else ""


def _pieces(call: RecordedCall) -> list[str]:
    if call.tool == SHELL:
        return str(call.arguments.get("command")).split()[:200]
    return [f"{key}={value!r}" for key, value in sorted(call.arguments.items())]


def _slowdowns(latest: RecordedRun, runs: Sequence[RecordedRun]) -> Iterator[LearningFinding]:
    for slow in (step for step in latest.steps if step.seconds >= SLOW_SECONDS):
        calls = [(c.seconds, _shapes(c)) for run in runs for c in run.steps if c.tool == slow.tool]
        for shape in _shapes(slow):
            alike = [seconds for seconds, shapes in calls if shape in shapes]
            others = [seconds for seconds, shapes in calls if shape not in shapes]
            if min(len(alike), len(others)) < MIN_RUNS:
                continue
            long, usual = statistics.median(alike), statistics.median(others)
            if long >= max(SLOW_SECONDS, SLOW_FACTOR * usual):
                text = f"Takes {long:.1f} s over {len(alike)} calls, and {usual:.1f} s otherwise."
                yield LearningFinding("slowdown", f"{slow.tool} with {shape}", text)


def _shapes(call: RecordedCall) -> set[str]:
    text = text_of(call.arguments)
    if len(text) > LONG_INPUT:
        return {"a long input"}
    shapes = {f"the host {host}" for host in _HOST.findall(text)}
    shapes |= {f"a {ending} file" for ending in _ENDING.findall(text)}
    program = str(call.arguments.get("command")).split()[:1] if call.tool == SHELL else []
    return shapes | {f"the program {name}" for name in program}
