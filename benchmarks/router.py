"""How many strangers' requests match a learned procedure, how many wrongly, and how fast.

Run it from the repository's root as `python -m benchmarks.router FOLDER [--test]`.
docs/router.md gives the method.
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
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any

from agent.learning.evolution import evolve
from agent.learning.interpreter import Execution, Scene
from agent.learning.library import Library
from agent.learning.performer import Performer
from agent.learning.shelf import Shelf
from agent.learning.slots import World, fold
from agent.learning.triggers import Example, Span, bare
from agent.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from agent.tool import Action, Effect, RawArguments, Tool
from agent.turn import Answer, IterationBudget, RoutingRecord, Turn
from hermes.app import assembled
from hermes.core import Core
from profiles.clock import Clock
from profiles.home import Home
from profiles.identity import Address
from profiles.profile import OWNERS_PROFILE
from profiles.settings.schema import Settings
from tests.standins.model import ModelServer

WORLD = World()
CHAT = Address.parse("terminal:default")


@dataclass(frozen=True)
class Utterance:
    intent: str
    example: Example

    @property
    def text(self) -> str:
        return self.example.text

    @property
    def values(self) -> dict[str, str]:
        return {span.slot: self.text[span.start : span.end] for span in self.example.spans}


def spans(row: Mapping[str, Any]) -> list[Span]:
    """A name that comes again in one utterance is another slot."""
    slots = row.get("slots", ())
    return [
        Span(name + "_" * sum(name == before for before, *_ in slots[:place]), start, end)
        for place, (name, start, end) in enumerate(slots)
    ]


def load(path: Path) -> list[Utterance]:
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        return [Utterance(row["intent"], Example(row["text"], spans(row))) for row in rows]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"Cannot read {path}: {error}. See docs/router.md.") from None


def reference(values: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


async def look_up(arguments: RawArguments, _: object) -> str:
    return json.dumps({"reference": reference(arguments.model_dump())})


async def record(core: Core, key: str, utterance: Utterance) -> None:
    """Leave the record of an agent that made the very call that the labels describe."""
    household, number = core.household, reference(utterance.values)
    owner, now = await household.people.get(OWNERS_PROFILE), household.clock.now()
    assert owner
    turn = Turn(
        key=key,
        kind="chat",
        identity=household.people.identify(owner, owner.id, CHAT, True),
        profile=await household.profiles.open(OWNERS_PROFILE),
        started_at=now,
        iterations=IterationBudget(0),
    )
    turn.route = RoutingRecord("agent", utterance.text)
    turn.messages += [
        UserMessage(utterance.text, at=now),
        AssistantMessage("", (ToolCall("1", utterance.intent, json.dumps(utterance.values)),)),
        ToolResult("1", utterance.intent, json.dumps({"reference": number})),
    ]
    async with household.db.transaction() as tx:
        await core.agent.conclude(tx, turn, Answer(f"Your reference is {number}."))


async def learned(lessons: Sequence[Utterance], home: Home) -> Shelf:
    """What a new profile has learned, once the evolution worker has seen the lessons in turn."""
    async with (
        ModelServer() as model,  # drafts nothing of use: the replies align without it
        assembled(home, Settings.model_validate({"model": model.settings()}), Clock()) as core,
    ):
        for intent in {each.intent for each in lessons}:
            tool = Tool(
                name=intent,
                description=intent,
                arguments=RawArguments,
                parameters={},
                handler=look_up,
                action=Action(Effect.READ),
            )
            core.tools.add(tool)
        performer, shelf = Performer(core.household, core.toolbox, core.gate), Shelf([])
        library = Library(core.household.db, OWNERS_PROFILE)
        for number, utterance in enumerate(lessons):
            if not shelf.match(utterance.text, "", WORLD):  # or else the agent never sees it
                await record(core, str(number), utterance)
                await evolve(performer, core.sandbox, OWNERS_PROFILE)
                shelf = Shelf(await library.watched())
    return shelf


def reading(shelf: Shelf, text: str) -> tuple[str, dict[str, str]] | None:
    """The intent and the values of the call that tier 0 would make."""
    if (hit := shelf.match(text, "", WORLD)) is None:
        return None
    procedure = hit.version.procedure
    call = Execution(procedure, hit.values, Scene(0, UTC, str(CHAT))).call(procedure.steps[0])
    return procedure.path, folded(call.arguments)


def folded(values: Mapping[str, Any]) -> dict[str, str]:
    return {slot: fold(str(value)) for slot, value in values.items()}


def score(shelf: Shelf, exam: Sequence[Utterance], strays: Sequence[Utterance]) -> None:
    states = Counter(version.state for version in shelf.versions.values())
    print(f"Procedures: {states['live']} live, {states['shadow']} in shadow")
    hits = [(each, found) for each in exam if (found := reading(shelf, each.text))]
    meant = [(each, values) for each, (intent, values) in hits if intent == each.intent]
    bad_slots = sum(values != folded(each.values) for each, values in meant)
    print(
        f"Hits: {len(hits)} of {len(exam)} ({len(hits) / len(exam):.1%}), "
        f"{len(hits) - len(meant)} with a wrong intent, {bad_slots} with a wrong slot"
    )
    texts = [bare(each.text) for each, _ in hits]
    for name, misses in (
        ("Out of scope", [each.text for each in strays]),
        ("Negated", [f"do not {text}" for text in texts]),
        ("With a second request", [f"{a} and {b}" for a, b in itertools.pairwise(texts)]),
    ):
        taken = [f"{text} -> {found}" for text in misses if (found := reading(shelf, text))]
        print(f"{name}: {len(taken)} of {len(misses)}", *taken, sep="\n  ")


def time_matching(shelf: Shelf, exam: Sequence[Utterance]) -> None:
    costs = []
    for each in exam:
        began = time.process_time()
        shelf.match(each.text, "", WORLD)
        costs.append(1000 * (time.process_time() - began))
    templates = sum(len(version.standing.streaks) for version in shelf.versions.values())
    print(
        f"CPU time a message with {templates} templates: mean {statistics.mean(costs):.2f} ms, "
        f"99th percentile {statistics.quantiles(costs, n=100)[-1]:.2f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the three files of utterances")
    parser.add_argument("--test", action="store_true", help="score on the test files")
    options = parser.parse_args()
    lessons = load(options.folder / "snips_train.jsonl")
    random.Random(1).shuffle(lessons)
    if options.test:
        exam = load(options.folder / "snips_test.jsonl")
        strays = load(options.folder / "clinc_test_oos.jsonl")
    else:
        held_out = len(lessons) // 5
        exam, lessons, strays = lessons[:held_out], lessons[held_out:], []
    with tempfile.TemporaryDirectory() as folder:
        shelf = asyncio.run(learned(lessons, Home(Path(folder).resolve())))
    score(shelf, exam, strays)
    time_matching(shelf, exam)


if __name__ == "__main__":
    main()
