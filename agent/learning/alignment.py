"""Finding where in their results the runs took what they said, or passed on. No model is asked."""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agent.learning.results import Pick, Stop, body, lines_of, parsed
from agent.learning.runs import Lesson, Run
from agent.learning.text import NUMBER, abstract, find, holes, ungrouped

MAX_PLACES = 200  # in one result
MAX_LINE = 300
_FIGURE = re.compile(rf"(?<![\w.]){NUMBER}")
_FIGURES = re.compile(r"(?<![\w{])\d[\w.]*")
_PLAIN_WORD = re.compile(r"(?<![\w{])[^\W\d]\w*")
_LABELLED = re.compile(r"[^:=]+[:=] ?(.+)")

Found = tuple[Pick, list[str]]  # with its value in each lesson


def picks_for(lessons: Sequence[Lesson], steps: int, said: Callable[[Run], str]) -> list[Found]:
    """The places in the first results whose value is part of what each of the runs `said`."""
    found: list[Found] = []
    first = lessons[0]
    for number, step in enumerate(first.run.steps[:steps], 1):
        places = _places(number, step.result, said(first.run), first.values)
        for ways in itertools.islice(places, MAX_PLACES):
            holding = ((pick, values) for pick in ways if (values := _values(pick, lessons, said)))
            found += itertools.islice(holding, 1)
            if found and found[-1][0] in (Pick(number), Pick(number, number=True)):
                break  # the whole result, of which the other places are parts
    # Of two places that have always had the same value, nothing says which one was meant.
    return [(pick, values) for pick, values in found if [v for _, v in found].count(values) == 1]


def aligned_reply(lessons: Sequence[Lesson]) -> tuple[str, dict[str, Pick]] | None:
    """The template that gives each of the replies word for word, and its picks."""
    found = picks_for(lessons, len(lessons[0].run.steps), lambda run: ungrouped(run.reply))
    named = {f"fact{number}": each for number, each in enumerate(found, 1)}
    templates = {
        abstract(
            ungrouped(lesson.run.reply),
            known(lesson) | {name: values[place] for name, (_, values) in named.items()},
        )
        for place, lesson in enumerate(lessons)
    }
    if len(templates) > 1:
        return None
    (template,) = templates
    return template, {name: pick for name, (pick, _) in named.items() if name in holes(template)}


def known(lesson: Lesson) -> dict[str, str]:
    """Its slots, and then the dates, the chat and the zone that the request did not spell out."""
    around = lesson.run.scene.values().items()
    unsaid = {name: v for name, v in around if v not in lesson.run.request and v != "UTC"}
    return lesson.values | unsaid


def _values(pick: Pick, lessons: Sequence[Lesson], said: Callable[[Run], str]) -> list[str]:
    values = []
    for lesson in lessons:
        try:
            value = pick.read(lesson.run.steps[pick.step - 1].result, lesson.values)
        except Stop:
            return []
        if not find(value, said(lesson.run)):
            return []
        values.append(value)
    return values


def _places(step: int, result: str, said: str, slots: Mapping[str, str]) -> Iterator[list[Pick]]:
    """For each place whose value was said, the ways to pick it, the strictest first."""
    if find(whole := body(result), said):
        yield [Pick(step, number=number) for number in _kinds(whole)]
    if (value := parsed(result)) is not None:
        for path in dict.fromkeys(_paths(value, "", said)):
            yield [
                Pick(step, json=path, number=number, separator=separator)
                for number, separator in ((True, ", "), (False, ", "), (False, "\n- "))
            ]
        return
    for line in lines_of(result):
        for start, end in _stretches(line) if len(line) <= MAX_LINE else ():
            if find(line[start:end], said):
                strict = "{}".join(abstract(part, slots) for part in (line[:start], line[end:]))
                strict = _FIGURES.sub("*", strict)
                yield [
                    Pick(step, line=pattern, number=number)
                    for pattern in (strict, _but_the_first_word(strict))
                    for number in _kinds(line[start:end])
                ]


def _stretches(line: str) -> list[tuple[int, int]]:
    """The numbers of a line, and what follows its label."""
    labelled = _LABELLED.fullmatch(line)
    rest = [labelled.span(1)] if labelled and not _FIGURE.search(labelled[1]) else []
    return [figure.span() for figure in _FIGURE.finditer(line)] + rest


def _but_the_first_word(pattern: str) -> str:
    first = _PLAIN_WORD.search(pattern)
    end = first.end() if first else 0
    return pattern[:end] + _PLAIN_WORD.sub("*", pattern[end:])


def _kinds(value: str) -> tuple[bool, ...]:
    return (True, False) if re.fullmatch(NUMBER, value) else (False,)


def _paths(value: Any, path: str, said: str) -> Iterator[str]:
    # A list is only ever taken whole, so that an item which is added later is not left out.
    if isinstance(value, dict):
        for key, each in value.items():
            name = key if key.isidentifier() and key.isascii() else json.dumps(key)
            yield from _paths(each, f"{path}.{name}" if path else name, said)
    elif isinstance(value, list):
        if find(str(len(value)), said) and "[]" not in path:
            yield f"length({path or '@'})"
        for each in value[:1]:
            yield from _paths(each, f"{path}[]", said)
    elif value is not None and not isinstance(value, bool) and find(str(value).strip(), said):
        yield path
