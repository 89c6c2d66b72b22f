from datetime import UTC

import pytest

from agent.learning.procedure.interpreter import RunContext
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.trajectories.rewards import rewards

FIND = RecordedCall("search", {"for": "bill"}, "invoice.txt")
READ = RecordedCall("read", {"path": "invoice.txt"}, "Total: 42")
ASIDE = RecordedCall("read", {"path": "poem.md"}, "Roses bloom")
MISS = RecordedCall("read", {"path": "bill"}, "Error: no such file", failed=True)


@pytest.mark.parametrize(
    ("calls", "accuracy", "decomposition", "recovery", "efficiency"),
    [
        ((), 1, 1, 1, 1),
        ((FIND, READ), 1, 1, 1, 10 / 12),
        ((FIND, ASIDE, READ), 1, 2 / 3, 1, 10 / 13),
        ((FIND, READ, READ), 1, 2 / 3, 1, 10 / 13),
        ((MISS, FIND, READ), 2 / 3, 1, 1, 10 / 13),
        ((MISS, MISS, READ), 1 / 3, 1, 1 / 2, 10 / 13),
        ((MISS,), 0, 0, 0, 10 / 11),
    ],
)
def test_each_reward_is_as_defined(calls, accuracy, decomposition, recovery, efficiency):
    scene = RunContext(0, UTC, "telegram:1")
    run = RecordedRun(
        "How much is the bill?", calls, "It is 42.", scene, model_calls=len(calls) + 1
    )
    scores = list(rewards(run, None).values())
    assert scores == pytest.approx([accuracy, decomposition, recovery, efficiency, 0], abs=1e-4)
    assert {type(score) for score in scores} == {float}
