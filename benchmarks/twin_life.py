"""A seeded simulation with learning on and off: the facts that differ, and what is saved.

Run it from the repository's root as `python -m benchmarks.twin_life [--lives N] [--answers N]`.
docs/performance.md gives the method.
"""

import argparse
import asyncio
import logging
import sys

from tests.agent.learning.simulation import differences, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=25)
    parser.add_argument("--answers", type=int, default=400, help="in each life")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    # A jump of the clock looks like a stalled connection, which is logged.
    logging.getLogger("gateway.supervisor").setLevel(logging.ERROR)
    lives: dict[bool, list] = {True: [], False: []}
    wrong = 0
    for seed in range(options.first_seed, options.first_seed + options.lives):
        for learning, results in lives.items():
            results.append(asyncio.run(simulate(seed, options.answers, learning=learning)))
        for when, asked, ours, theirs in differences(lives[True][-1], lives[False][-1]):
            print(f"Seed {seed}, {when}, {asked!r}: {ours!r} in place of {theirs!r}", flush=True)
            wrong += 1
    for learning, results in lives.items():
        answers = sum(len(each.answers) for each in results)
        print(
            f"Learning {'on' if learning else 'off'}: {answers} answers, "
            f"{sum(each.calls for each in results) / answers:.2f} calls and "
            f"{sum(each.tokens for each in results) / answers:,.0f} tokens each, "
            f"{sum(each.stored for each in results)} with no call"
        )
    print(f"Answers whose facts differ: {wrong}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
