"""From recorded runs to a procedure, with no bot and no model."""

import json
from dataclasses import replace
from datetime import UTC, date

import pytest

from agent.learning import candidates, shell, validation
from agent.learning.extraction import extract
from agent.learning.interpreter import Execution, Scene
from agent.learning.procedure import load_procedure
from agent.learning.results import Stop
from agent.learning.runs import Called, Run
from agent.learning.slots import Slot, World, slot_for
from agent.learning.triggers import Matcher, Signature

SCENE = Scene(2.2e9, UTC, "telegram:1")
WORLD = World(has_path={"a.txt", "b.txt", "c.txt", "C/d.txt", "poem.txt"}.__contains__)


def run(request, reply, *calls):
    return Run(request, tuple(Called(*call) for call in calls), reply, SCENE)


def sh(command, result):
    return "terminal", {"command": command}, result


def learn(runs):
    pattern = extract(runs[-1], runs[-2::-1], WORLD)
    if pattern is None:
        raise validation.Refused("no pattern")
    validation.check_steps(pattern.outline, pattern.lessons, str)
    evidence = candidates.sort_evidence(pattern)
    if (draft := candidates.aligned(evidence)) is None:
        raise validation.Refused("no alignment")
    candidate = candidates.assemble(evidence, draft)
    validation.check_reply(candidate, evidence.pattern.lessons)
    validation.check_replay(candidate, evidence.pattern.lessons)
    validation.check_mutations(candidate, evidence.hidden)
    validation.check_routing(candidate, [], WORLD)
    return load_procedure(candidate.dump())


def perform(procedure, like):
    """The calls and the reply for a run's request, given that run's results."""
    signature = Signature("", (procedure.trigger,), procedure.slots)
    execution = Execution(procedure, Matcher([signature]).match(like.request, WORLD).values, SCENE)
    calls = []
    for step, called in zip(procedure.steps, like.steps, strict=True):
        calls.append(execution.call(step).arguments)
        execution.take(step, called.result)
    return calls, execution.reply()


def lines(name, count):
    return run(
        f"lines in {name}?", f"{name}: {count} lines", sh(f"wc -l {name}", f"{count} {name}")
    )


def disk(used):
    table = f"Filesystem Size Used Use% Mounted on\n/dev/sda1  50G {used // 2}G  {used}% /\n"
    return run("disk space", f"The disk is {used}% full.", sh("df -h", f"{table}tmp 1G 0 0% /tmp"))


def forecast(city, degrees, sky):
    url = f"https://sky.example/{city.replace(' ', '%20')}?format=json"
    page = f"[{url}]\n" + json.dumps({"now": [{"temp_c": degrees, "sky": sky}], "wind": 77})
    call = "web_extract", {"urls": [url]}, page
    return run(f"{city}の天気は？", f"{city}: {sky}、{degrees}度", call)


def issue(number, author, mail):
    first = "issue", {"number": number}, json.dumps({"author": author, "open": True})
    second = "user", {"login": author}, f"Login: {author}\nMail: {mail}"
    return run(f"who filed issue {number}", f"Write to {mail}.", first, second)


def todo(*titles):
    reply = f"{len(titles)} open:\n- " + "\n- ".join(titles) if titles else "All done."
    return run("my tasks", reply, ("tasks", {}, json.dumps([{"title": t} for t in titles])))


def grep(text, count):
    call = sh(f"grep -c '{text}' log", str(count))
    return run(f'count "{text}" in the log', f"{count} times", call)


LESSONS = {
    "path": [lines("a.txt", 3), lines("b.txt", 40), lines("a.txt", 5), lines("C/d.txt", 1200)],
    "table": [disk(40), disk(40), disk(40), disk(97)],
    "unspaced": [
        *(forecast("東京", 3, "雪"), forecast("New York", -2, "Fog"), forecast("北京", 20, "晴れ")),
        forecast("New York", 31, "Light rain"),
    ],
    "chain": [
        issue(n, who, f"{who}@x.example") for n, who in enumerate(["al", "bo", "cy", "di"], 7)
    ],
    "list": [
        todo(),
        todo("Pay", "Call"),
        todo(),
        todo("Eat", "Nap", "Run"),
        todo("A", "B"),
        todo(),
    ],
    "longer list": [todo("Pay", "Call"), todo("Eat", "Nap"), todo("Go", "Fly"), todo(*"WXYZ")],
    "quoted": [grep("disk full", 2), grep("disk slow", 9), grep("disk bad", 4), grep("oh no", 6)],
}


@pytest.mark.parametrize("name", LESSONS)
def test_it_does_what_the_agent_would_with_a_run_that_it_has_not_seen(name):
    *seen, new = LESSONS[name]
    assert perform(learn(seen), new) == ([step.arguments for step in new.steps], new.reply)


def test_words_that_are_one_argument_are_one_value():
    cities = ("New Delhi", "Old York", "New York")
    runs = [
        run(f"people in {city}", f"{count} people", ("census", {"city": city}, str(count)))
        for count, city in enumerate(cities, 11)
    ]
    assert learn(runs).slots == {"value": Slot("seen", tuple(sorted(cities)))}


def test_a_tool_that_was_given_a_word_for_a_day_is_not_given_a_date():
    world = World(date(2030, 3, 1))
    assert slot_for(["today", "tomorrow"], world, quoted=False).read("today", world) == "today"


def test_a_number_slot_also_takes_a_confirmed_word():
    slot = Slot("number", ("four",))
    assert [slot.read(text, WORLD) for text in ("9", "Four", "five")] == ["9", "Four", None]


def build(number, status):
    result = json.dumps({"id": number, "status": status})
    return run("last build", f"Build {number} passed.", ("builds", {}, result))


def test_fixed_words_hold_only_while_the_result_says_what_it_always_said():
    procedure = learn([build(n, "success") for n in (11, 12, 13)])
    assert perform(procedure, build(14, "success"))[1] == "Build 14 passed."
    with pytest.raises(Stop):
        perform(procedure, build(14, "broken"))


def varied(make):
    return [make(name, number) for number, name in enumerate(["a.txt", "b.txt", "c.txt"], 2)]


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        (varied(lambda f, n: run("count", f"{n}", sh(f"wc -l < {f}", f"{n}"))), "no pattern"),
        (varied(lambda f, n: run(f"hi {f}", f"{n}", sh("wc -l < x", f"{n}"))), "no pattern"),
        (varied(lambda f, n: run("count", f"{n} of 90", sh("ls | wc", f"{n}"))), "a number"),
        (varied(lambda f, n: run("backup ok", "Fine.", sh("ls", "x"))), "takes nothing"),
        (varied(lambda f, n: run("warn if full", f"Full: {n}", sh("df", f"{n}"))), "condition"),
        (varied(lambda f, n: run("get", f"{n}", sh("get [redacted]", f"{n}"))), "secret"),
        (varied(lambda f, n: run(f"see {f}", f"{n}", sh(f"sh -c 'cat {f}'", f"{n}"))), "as code"),
    ],
)
def test_what_cannot_be_accounted_for_is_refused(runs, reason):
    with pytest.raises(validation.Refused, match=reason):
        learn(runs)


def test_a_request_that_went_another_way_must_not_be_captured():
    procedure = learn(LESSONS["path"])
    history = [validation.Asked("lines in poem.txt", "web_search", served=False)]
    with pytest.raises(validation.Refused, match="capture"):
        validation.check_routing(procedure, history, WORLD)
    validation.check_routing(procedure, [replace(history[0], path="terminal"), *history], WORLD)


@pytest.mark.parametrize(
    ("template", "evaluates"),
    [
        ("grep -c {x} log | sort", False),
        ("awk -F, 'NR>1' {x}", False),
        ("python3 report.py {x}", False),
        ("awk '/{x}/' log", True),
        ("awk {x} log", True),
        ("python3 -c {x}", True),
        ("sqlite3 db {x}", True),
        ("eval {x}", True),
        ("{x} --help", True),
        ("echo $(( {x} ))", True),
        ("env bash -c {x}", True),
        ("echo {x} | bash", True),
        ("find . -exec {x} \\;", True),
    ],
)
def test_a_value_must_not_be_able_to_become_code(template, evaluates):
    assert shell.evaluates_a_hole(shell.with_holes_unquoted(template)) == evaluates


def test_only_a_command_that_shows_no_write_is_tried_read_only():
    reading = ["wc -l < a", "grep x a 2>/dev/null | head", "git log -3"]
    writing = ["date >> log", "rm a", "curl http://x.example", "./sync 2>/dev/null", "./a || true"]
    assert [each for each in reading + writing if shell.seems_to_read(each)] == reading
