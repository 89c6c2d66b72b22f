"""Patterns: the calls that two runs share, with each argument traced to its source."""

import functools
import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus

from agent.learning.procedure import shell
from agent.learning.procedure.interpreter import is_url
from agent.learning.procedure.model import (
    SHELL,
    Procedure,
    ProcedureStep,
    leaves,
    map_leaves,
    text_of,
)
from agent.learning.procedure.replay import TrainingExample, replay
from agent.learning.procedure.results import Pick, body, lines_of, parsed
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.slots import MAX_VALUE, Slot
from agent.learning.procedure.templates import (
    find,
    fold,
    names_in,
    placeholders,
    to_template,
    tokens,
)

MAX_STEPS = 8
MAX_SLOTS = 8
MAX_PHRASE_TOKENS = 12
MAX_PHRASES = 200
MAX_LINE = 300
MAX_PICKS = 20  # tried for one step
_IDENTIFIER = re.compile(r"https?://\S+|[\w.-]*\w")


@dataclass(frozen=True)
class Pattern:
    """Steps that account for calls of two runs. Their effects are not known yet."""

    outline: Procedure
    examples: list[TrainingExample]  # the latest first

    @property
    def rank(self) -> tuple[bool, int]:
        return all(each.covers_run for each in self.examples), len(self.outline.steps)


def common_pattern(latest: RecordedRun, other: RecordedRun) -> Pattern | None:
    """As many of the latest run's calls as the other run has made too, with its own values."""
    if not {_kind(call) for call in latest.steps} & {_kind(call) for call in other.steps}:
        return None
    options = [{}] if latest.job else _slot_options(latest, other)
    found = filter(None, (_traced(latest, other, values) for values in options))
    return max(found, key=lambda pattern: pattern.rank, default=None)


def narrowed(pattern: Pattern, steps: Sequence[ProcedureStep]) -> Pattern | None:
    """The pattern with these steps in place of its own, if the runs still fit."""
    outline = replace(pattern.outline, steps=tuple(steps))
    used = names_in(outline.text)
    slots = {name: slot for name, slot in outline.slots.items() if name in used}
    outline = replace(outline, slots=slots, picks=outline.used_picks)
    examples = [found for each in pattern.examples if (found := replay(outline, each.run))]
    return Pattern(outline, examples) if steps and len(examples) == len(pattern.examples) else None


def _kind(call: RecordedCall) -> object:
    """A cheap key for comparing calls: two with different keys cannot match."""
    if call.tool == SHELL:
        return SHELL, *str(call.arguments.get("command")).split()[:1]
    return call.tool, *sorted({path for path, _ in leaves(call.arguments)})


def _slot_options(latest: RecordedRun, other: RecordedRun) -> list[dict[str, str]]:
    """The parts of the request that could be values: none, each whole argument, or what varies."""
    ours, theirs = _arguments(latest), _arguments(other)
    whole = {
        fold(str(leaf)): path.rpartition("/")[2]
        for call in latest.steps[:MAX_STEPS]
        for path, leaf in leaves(call.arguments)
    }
    passed = _parts_in_arguments(latest.request, ours, frozenset(whole))
    options: list[dict[str, str]] = [{}]
    for only_varying in (False, True):
        values, used_spans = dict[str, str](), list[tuple[int, int]]()
        for a, b, text in passed:
            free = text not in values.values() and all(b <= x or y <= a for x, y in used_spans)
            wanted = (fold(text) in whole and not only_varying) or not find(text, theirs)
            if free and wanted and len(values) <= MAX_SLOTS:
                stem = re.sub(r"\W", "", whole.get(fold(text), "")).lower() or "value"
                clashes = stem in values or stem in latest.context.values()
                values[f"{stem}{len(values) + 1}" if clashes else stem] = text
                used_spans.append((a, b))
        options += [values] if values not in options and len(values) <= MAX_SLOTS else []
    return options


@functools.lru_cache(maxsize=1)  # one run is compared with many
def _parts_in_arguments(
    request: str, arguments: str, whole: frozenset[str]
) -> list[tuple[int, int, str]]:
    """The parts of the request that occur in the calls, as spelled there. Whole ones first."""
    spelled = functools.cache(lambda text: find(text, arguments))
    found = [(a, b, text) for a, b in _phrases(request, whole) if (text := spelled(request[a:b]))]
    found.sort(key=lambda each: (fold(each[2]) not in whole, each[0] - each[1]))
    return found[:MAX_PHRASES]


def _phrases(message: str, arguments: Container[str]) -> Iterator[tuple[int, int]]:
    """Each span that could be a value: a short one, or a whole argument."""
    spans = tokens(message)
    for first, (start, _) in enumerate(spans):
        for length, (_, end) in enumerate(spans[first:]):
            if len(text := message[start:end]) > MAX_VALUE:
                break
            fits = length < MAX_PHRASE_TOKENS or fold(text) in arguments
            if fits and any(map(str.isalnum, text)):
                yield start, end


def _arguments(run: RecordedRun) -> str:
    text = "\n".join(text_of(step.arguments) for step in run.steps[:MAX_STEPS])
    return f"{text}\n{unquote_plus(text)}" if "://" in text or "curl" in text else text


def _traced(latest: RecordedRun, other: RecordedRun, values: Mapping[str, str]) -> Pattern | None:
    around = latest.context.values().items()
    known = {name: v for name, v in around if v not in latest.request and v != "UTC"} | dict(values)
    outline = Procedure(
        trigger="",
        for_job=bool(latest.job),
        skill=latest.skill,
        slots=dict.fromkeys(values, Slot("seen")),
        steps=(),
        example=latest.request,
    )
    pattern = Pattern(outline, [TrainingExample(run, {}, []) for run in (latest, other)])
    for call in latest.steps[:MAX_STEPS]:
        steps, picks = pattern.outline.steps, pattern.outline.picks
        for found, pick in [("", None), *_picks(call, pattern.examples[0].calls)]:
            name = f"found{len(picks) + 1}"
            wider = replace(outline, picks=picks | ({name: pick} if pick else {}))
            step = step_for(call, known | {name: found})
            if longer := narrowed(replace(pattern, outline=wider), [*steps, step]):
                pattern = longer
                break
    return pattern if pattern.outline.steps else None


def _picks(call: RecordedCall, before: Sequence[RecordedCall]) -> list[tuple[str, Pick]]:
    """The values that a call may have taken from earlier results, and where each is found."""
    given, found = text_of(call.arguments), []
    for number, earlier in enumerate(before, 1):
        if (value := parsed(earlier.result)) is not None:
            found += [(text, Pick(number, json=path)) for path, text in _paths(value, "")]
            continue
        found.append((body(earlier.result), Pick(number)))
        for line in (line for line in lines_of(earlier.result) if len(line) <= MAX_LINE):
            for part in (part for part in _IDENTIFIER.finditer(line) if part[0] in given):
                sides = line[: part.start()], line[part.end() :]
                pattern = "{}".join(to_template(side, {}) for side in sides)
                pattern = re.sub(r"(?<![\w{])\d[\w.]*", "*", pattern)
                found.append((part[0], Pick(number, line=pattern)))
    usable = [each for each in found if len(each[0]) <= MAX_VALUE and find(each[0], given)]
    return sorted(usable, key=lambda each: -len(each[0]))[:MAX_PICKS]


def _paths(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _paths(each, ".".join(filter(None, [path, json.dumps(key)])))
    elif isinstance(value, list) and value:
        yield from _paths(value[0], f"{path}[0]")
        yield from _paths(value[-1], f"{path}[-1]") if value[1:] else ()
    elif isinstance(value, str | int | float):
        yield path, str(value).strip()


def step_for(call: RecordedCall, values: Mapping[str, str]) -> ProcedureStep:
    """The call, with a placeholder for each of the values that it holds."""

    def template(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return next((f"{{#{n}}}" for n, value in values.items() if value == str(leaf)), leaf)
        encoded = is_url(leaf) and leaf not in values.values()
        return _in_url(leaf, values, "") if encoded else to_template(leaf, values)

    if call.tool != SHELL:
        return ProcedureStep(call.tool, map_leaves(call.arguments, template))
    text = str(call.arguments.get("command"))
    text = _in_url(text, values, "%") if text.startswith("curl") else to_template(text, values)
    return ProcedureStep(SHELL, call.arguments | {"command": shell.unquote_placeholders(text)})


def _in_url(text: str, values: Mapping[str, str], prefix: str) -> str:
    encodings = (str, quote, quote_plus)
    spellings = ({prefix + name: encode(v) for name, v in values.items()} for encode in encodings)
    templates = (to_template(text, each) for each in spellings)
    return max(templates, key=lambda each: len(placeholders(each)))
