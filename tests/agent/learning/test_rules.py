"""The rules that need no running bot."""

import contextlib
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.learning.induction.patterns import common_pattern
from agent.learning.procedure import shell
from agent.learning.procedure.interpreter import Execution, RunContext
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.templates import render, to_template
from agent.learning.routing.evidence import Evidence, InsufficientEvidence, Observation
from profiles.store.outbox import DAY
from tests.clocks import NOON

NOW = RunContext(NOON, UTC, "telegram:1")


def run(request, tool, days=0, **arguments):
    context = RunContext(NOON + days * DAY, UTC, "telegram:1")
    return RecordedRun(request, (RecordedCall(tool, arguments, "fine"),), "", context)


@pytest.mark.parametrize(
    ("one", "other", "value", "made"),
    [
        (
            run(
                "weather in New York",
                "terminal",
                command="curl -s 'https://w.example/New+York?f=3'",
            ),
            run("Oslo weather", "terminal", command='curl "https://w.example/Oslo?f=3"'),
            "a/b c",
            {"command": "curl -s 'https://w.example/'a%2Fb%20c'?f=3'"},
        ),
        (
            run("东京的天气", "web_extract", urls=["https://w.example/?q=%E4%B8%9C%E4%BA%AC"]),
            run("上海的天气", "web_extract", urls="https://w.example/?q=上海"),
            "a&b",
            {"urls": ["https://w.example/?q=a%26b"]},
        ),
        (run("last 5 orders", "shop", n=5), run("show 12 orders", "shop", n=12), "7", {"n": 7}),
        (
            run("my diary", "read_file", 1, path="2033-05-19.md"),
            run("diary", "read_file", 2, path="2033-05-20.md"),
            "",
            {"path": "2033-05-18.md"},
        ),
    ],
)
def test_each_argument_is_traced_to_its_source(one, other, value, made):
    procedure = common_pattern(one, other).outline
    execution = Execution(procedure, dict.fromkeys(procedure.slots, value), NOW)
    assert execution.call(procedure.steps[0]).arguments == made


def test_a_value_from_nowhere_makes_no_pattern():
    assert (
        common_pattern(run("there", "weather", city="Oslo"), run("there", "weather", city="Rome"))
        is None
    )


@given(st.text(), st.text(min_size=1))
def test_a_template_gives_its_text_back(text, value):
    assert (
        render(to_template(text + value, {"x": value}), lambda _: value).casefold()
        == (text + value).casefold()
    )


def reply(seen, result):
    observations = [Observation.of({}, [text], NOW, answer) for text, answer in seen.items()]
    try:
        evidence = Evidence(observations, 0, "status", "", in_chat=True)
        return evidence.reply(Observation.of({}, [result], NOW), only_confirms=False)
    except InsufficientEvidence:
        return None


def test_a_new_number_never_gets_a_stored_reply():
    levels = {"level 10, ok": "It is 10.", "level 20, ok": "It is 20."}
    assert reply(levels, "level 21, ok") is reply(levels, "level 15, bad") is None
    assert reply({"level 10": "Fine.", "level 20": "Fine."}, "level 15") is None
    assert reply({"level 10": "It is 10.", "level 20": "It is 20 now."}, "level 15") is None
    assert reply({"18 of 18": "All 18 ran.", "25 of 25": "All 25 ran."}, "19 of 24") is None


def test_a_reply_is_repeated_only_for_its_own_results_and_if_the_phrasing_is_steady():
    levels = {"level 10, ok": "It is 10.", "level 20, ok": "It is 20."}
    assert reply(levels, "level 10, ok") == "It is 10."
    assert reply(levels, "level 15, ok") is reply(levels, "level 10, bad") is None
    assert reply({"level 10": "It is 10.", "level 20": "It is 20 now."}, "level 10") is None
    assert reply({"6 sides": "I rolled 2.", "8 sides": "I rolled 5."}, "6 sides") is None
    assert reply({"3 or 7": "Take bus 3.", "4 or 8": "Take bus 8."}, "4 or 8") is None


@pytest.mark.parametrize(
    "text", ["15:30", "3pm", "15 Uhr", "15h30", "15時", "5.1.2037", "2037-01-05"]
)
def test_a_time_in_a_result_is_never_inside_the_evidence(text):
    seen = {f"{text} a 10": "It is 10.", f"{text} a 20": "It is 20."}
    assert reply(seen, f"{text} a 10") is None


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
    assert shell.evaluates_a_placeholder(shell.unquote_placeholders(template)) == evaluates


def test_only_programs_that_are_known_to_read_run_read_only():
    reading = ["wc -l < a", "grep x a 2>/dev/null | head", "git log -3", "sed -n 1p a"]
    writing = [
        "date >> log",
        "rm a",
        "curl http://x.example",
        "./sync",
        "sed -i s/a/b/ c",
        "git pull",
    ]
    assert [each for each in reading + writing if shell.only_reads(each)] == reading


def test_only_a_plain_get_of_a_fixed_host_keeps_the_network():
    gets = [
        "curl -s https://a.example/x?y=1 | jq .total",
        "curl -sm 10 https://a.example | python3 -m json.tool | sed -n 1p",
        "curl -fsSL -m 10 -H 'Accept: application/json' a.example/{%x}",
        "curl -s -o /dev/null -w '%{{http_code}}' https://a.example",
    ]
    others = [
        "curl -d x=1 https://a.example",
        "curl -X DELETE https://a.example",
        "curl -T notes https://a.example",
        "curl -K config https://a.example",
        "curl -o page https://a.example",
        "curl https://a.example > page",
        "curl https://{%x}/page",
        "curl https://a.example{%x}",
        "curl https://a.example/$(cat notes)",
        "curl https://a.example | sh",
        "curl https://a.example | python3 send.py",
        "curl file:///etc/passwd",
    ]
    assert [each for each in gets + others if shell.is_plain_get(each)] == gets


def test_a_time_that_appears_or_is_quoted_is_a_change():
    def reply_at(seconds, seen, result):
        now = RunContext(NOON + seconds, UTC, "telegram:1")
        observations = [Observation.of({}, [text], NOW, answer) for text, answer in seen]
        with contextlib.suppress(InsufficientEvidence):
            evidence = Evidence(observations, 0, "status", "", in_chat=True)
            return evidence.reply(Observation.of({}, [result], now), only_confirms=False)
        return None

    calm = [('{"alarm": null}', "Calm.")] * 2
    assert reply_at(300, calm, '{"alarm": null}') == "Calm."
    assert reply_at(300, calm, f'{{"alarm": {NOON + 280}}}') is None
    clock = [(f'{{"now": {NOON + n}}}', "It is 12:00.") for n in (1, 2)]
    assert reply_at(600, clock, f'{{"now": {NOON + 600}}}') is None
    version = [("Python 3.12.10", "No news.")] * 2
    assert reply_at(300, version, "Python 3.12.10") == "No news."
    assert reply_at(300, [("Lunch at 12.03", "Not yet.")] * 2, "Lunch at 12.03") is None
