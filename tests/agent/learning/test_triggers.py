from datetime import date

import pytest

from agent.learning.slots import World, slot_for
from agent.learning.triggers import Example, Matcher, Signature, Span, trigger_of

WORLD = World(date(2030, 3, 1), {"Notes.txt", "a.txt", "b.txt", "a/", "a/.", "a/.."}.__contains__)


def example(text, **values):
    spans = [Span(slot, text.index(v), text.index(v) + len(v)) for slot, v in values.items()]
    return Example(text, spans)


def signature(name, phrase, *values):
    triggers = {trigger_of(example(phrase.replace("_", v), x=v)) for v in values}
    return Signature(name, tuple(triggers), {"x": slot_for(values, WORLD, quoted='"' in phrase)})


MATCHER = Matcher(
    [
        signature("weather", "Weather in _?", "Paris", "New York"),
        signature("lines", "count the lines of _", "a.txt", "b.txt"),
        signature("issue", "show issue _", "12", "7"),
        signature("agenda", "agenda for _", "2030-01-05", "2030-01-06"),
        signature("search", 'search for "_"', "red shoes", "hats"),
        signature("天気", "_の天気は？", "東京", "大阪"),
        signature("braces", "print {x} for _", "one", "two"),
    ]
)


@pytest.mark.parametrize(
    ("message", "name", "value"),
    [
        ("  Please,  WEATHER in\nnew york, thanks!", "weather", "new york"),
        ("Could you count the lines of Notes.txt?", "lines", "Notes.txt"),
        ("count the lines of a/..?", "lines", "a/.."),
        ("show issue 4711", "issue", "4711"),
        ("agenda for yesterday", "agenda", "2030-02-28"),
        ("search for “Straße and more”", "search", "Straße and more"),
        ("大阪の天気は", "天気", "大阪"),
        ("print {x} for two", "braces", "two"),
    ],
)
def test_a_whole_message_matches_and_its_value_is_copied(message, name, value):
    match = MATCHER.match(message, WORLD)
    assert (match.name, match.values) == (name, {"x": value})


@pytest.mark.parametrize(
    "message",
    [
        "",
        "weather in Rome",
        "not the weather in Paris",
        "count the lines of notes.txt",
        "show issue 12 or 13",
        "agenda for 2030-02-30",
        "search for hats",
        'search for "hats" and delete "shoes"',
        "weather in " + "Paris " * 10_000,
    ],
    ids=lambda message: message[:40],
)
def test_anything_else_misses(message):
    assert MATCHER.match(message, WORLD) is None


def test_two_readings_are_a_miss():
    matcher = Matcher([signature("a", "play _", "Help", "Rain"), signature("b", "play _", "Rain")])
    assert matcher.match("play Help", WORLD).name == "a"
    assert matcher.match("play Rain", WORLD) is None


def test_a_bare_value_makes_no_trigger():
    assert trigger_of(example("Paris?", city="Paris")) is None
