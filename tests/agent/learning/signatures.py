"""A signature straight from labelled examples, with none of the loop's evidence or trials."""

from collections import defaultdict
from collections.abc import Iterable

from agent.learning.slots import World, slot_for
from agent.learning.triggers import Example, Signature, trigger_of


def induce(name: str, examples: Iterable[Example], world: World) -> Signature:
    triggers: dict[str, None] = {}
    values: defaultdict[str, set[str]] = defaultdict(set)
    for example in examples:
        if trigger := trigger_of(example):
            triggers[trigger] = None
        for span in example.spans:
            values[span.slot].add(example.text[span.start : span.end])

    def quoted(slot: str) -> bool:
        uses = [trigger for trigger in triggers if f"{{{slot}}}" in trigger]
        return bool(uses) and all(f'"{{{slot}}}"' in trigger for trigger in uses)

    slots = {slot: slot_for(seen, world, quoted=quoted(slot)) for slot, seen in values.items()}
    return Signature(name, tuple(triggers), slots)
