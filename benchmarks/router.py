"""The accuracy and speed of procedure matching, on public sets of requests.

Run it from the repository's root as `python -m benchmarks.router FOLDER [--test]`.
docs/performance.md gives the method.
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Any

from agent.learning.procedure.interpreter import Execution, RunContext
from agent.learning.procedure.model import Procedure, ProcedureStep
from agent.learning.procedure.store import ProcedureStore
from agent.learning.procedure.templates import fold, wording_of
from agent.learning.procedure.version import Version, VersionStats
from agent.learning.routing.index import RoutingIndex
from agent.messages import UserMessage
from agent.tool import Action, Effect, RawArguments, Tool
from agent.turn import IterationBudget, Turn
from hermes.runtime.app import App
from hermes.runtime.build import build_app
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.people.identity import Address
from profiles.profile import OWNERS_PROFILE
from profiles.settings.schema import Settings
from tests.standins.model import Call, ModelServer, tool_results

CHAT = Address.parse("terminal:default")
PROCEDURES = 1000


@dataclass(frozen=True)
class Utterance:
    """A labelled request: its intent, and the value of each slot."""

    text: str
    intent: str
    values: dict[str, str]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Utterance":
        values: dict[str, str] = {}
        for name, start, end in row.get("slots", ()):
            while name in values:  # a name that comes again is another slot
                name += "_"
            values[name] = row["text"][start:end].strip()
        return cls(row["text"], row["intent"], values)


def load(path: Path) -> list[Utterance]:
    try:
        lines = path.read_bytes().splitlines()
        return [Utterance.of(json.loads(line)) for line in lines if line.strip()]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"Cannot read {path}: {error}. See docs/performance.md.") from None


def folded(values: Mapping[str, Any]) -> dict[str, str]:
    return {slot: fold(str(value)) for slot, value in values.items()}


def reference(intent: str, values: Mapping[str, Any]) -> str:
    return str(zlib.crc32(json.dumps([intent, folded(values)], sort_keys=True).encode()))


def tool_for(intent: str) -> Tool[RawArguments]:
    async def look_up(arguments: RawArguments, _: object) -> str:
        return reference(intent, arguments.model_dump())

    fields = {"arguments": RawArguments, "parameters": {}, "action": Action(Effect.READ)}
    return Tool(name=intent, description=intent, handler=look_up, **fields)


async def ask(app: App, model: ModelServer, key: str, utterance: Utterance) -> None:
    """One real turn, by an agent that makes the labelled call unless its result is there."""
    ctx, wanted = app.ctx, reference(utterance.intent, utterance.values)
    call = Call(utterance.intent, **utterance.values)
    model.script = lambda asked: f"It is {wanted}." if wanted in tool_results(asked) else call
    model.requests.clear()
    owner, now = await ctx.people.get(OWNERS_PROFILE), ctx.clock.now()
    assert owner
    turn = Turn(
        key=key,
        kind="task",
        identity=await ctx.people.identify(owner, owner.id, CHAT, True),
        profile=await ctx.profiles.open(OWNERS_PROFILE),
        started_at=now,
        iterations=IterationBudget(5),
        messages=[UserMessage(utterance.text, at=now)],
    )
    answer = await app.agent.run(turn)
    async with ctx.db.transaction() as tx:
        await app.agent.conclude(tx, turn, answer)
    (learning,) = (queue.work for queue in app.queues if queue.work.kind == "learning")
    await learning.dispatcher.run_lane(OWNERS_PROFILE)


async def learned(training: Sequence[Utterance], home: Home) -> list[Version]:
    async with (
        ModelServer() as model,
        build_app(home, Settings.model_validate({"model": model.settings()}), Clock()) as app,
    ):
        app.tools.add(*map(tool_for, {each.intent for each in training}))
        for number, utterance in enumerate(training):
            await ask(app, model, str(number), utterance)
        return await ProcedureStore(app.ctx.db, OWNERS_PROFILE).current()


def reading(index: RoutingIndex, text: str) -> tuple[str, dict[str, str]] | None:
    """The intent and the values of the call that would come first."""
    if (match := index.matcher(OWNERS_PROFILE, "").match(text, lambda _: False)) is None:
        return None
    procedure = match.version.procedure
    execution = Execution(procedure, match.values, RunContext(0, UTC, str(CHAT)))
    return procedure.steps[0].tool, folded(execution.call(procedure.steps[0]).arguments)


def score(index: RoutingIndex, name: str, cases: Sequence[Utterance]) -> None:
    found = [(each, read) for each in cases if (read := reading(index, each.text))]
    right = sum(read == (each.intent, folded(each.values)) for each, read in found)
    wasted = len(found) - right
    print(
        f"{name}, of {len(cases)}: the right reads first for {right} ({right / len(cases):.1%}), "
        f"wasted for {wasted} ({wasted / len(cases):.1%})"
    )


def padded(versions: Sequence[Version], training: Sequence[Utterance]) -> list[Version]:
    """With procedures that have no slots, each for two of the requests, up to the full number."""
    live = [version for version in versions if version.state == "live"]
    pairs = itertools.islice(itertools.pairwise(training), PROCEDURES - len(live))
    for number, pair in enumerate(pairs):
        wordings = {wording_of(each.text, {}): 1 for each in pair}
        step = ProcedureStep("read_file", {"path": f"{number}.txt"})
        procedure = Procedure(trigger=min(wordings), steps=(step,), example=pair[0].text)
        stats = VersionStats(wordings)
        live.append(replace(live[0], id=str(number), procedure=procedure, stats=stats))
    return live


def time_matching(index: RoutingIndex, held_out: Sequence[Utterance]) -> None:
    costs = []
    for each in [held_out[0], *held_out]:
        began = time.process_time()
        index.matcher(OWNERS_PROFILE, "").match(each.text, lambda _: False)
        costs.append(1000 * (time.process_time() - began))
    print(
        f"CPU time a message with {len(index.versions)} procedures: "
        f"mean {statistics.mean(costs[1:]):.2f} ms, "
        f"99th percentile {statistics.quantiles(costs[1:], n=100)[-1]:.2f} ms; "
        f"{costs[0]:.0f} ms for the first, which builds the index"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the three files of utterances")
    parser.add_argument("--test", action="store_true", help="score on the test files")
    options = parser.parse_args()
    training = load(options.folder / "snips_train.jsonl")
    random.Random(1).shuffle(training)
    if options.test:
        held_out = load(options.folder / "snips_test.jsonl")
    else:
        held_out, training = training[: len(training) // 5], training[len(training) // 5 :]
    with tempfile.TemporaryDirectory() as folder:
        versions = asyncio.run(learned(training, Home(Path(folder).resolve())))
    print("Procedures:", dict(Counter(version.state for version in versions)))
    score(index := RoutingIndex(versions), "In scope", held_out)
    if options.test:
        score(index, "Out of scope", load(options.folder / "clinc_test_oos.jsonl"))
    time_matching(RoutingIndex(padded(versions, training)), held_out)


if __name__ == "__main__":
    main()
