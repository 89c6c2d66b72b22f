import pytest

from tests.agent.learning.simulation import differences, simulate


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3, 4])
async def test_learning_changes_the_cost_and_no_fact(seed):
    answers = 100 if seed == 1 else 300
    on, off = (
        await simulate(seed, answers, learning=True),
        await simulate(seed, answers, learning=False),
    )
    assert differences(on, off) == []
    assert on.stored and on.calls < 0.75 * off.calls and on.tokens < 0.75 * off.tokens
