"""Schedules as people write them."""

import itertools
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cron.day_rule import DayRule
from cron.phrases import ZoneNeeded, first_run, parse_schedule, written_down
from cron.schedule import Schedule
from profiles.base.errors import HermesError

WEDNESDAY = "2027-01-06T12:00+01:00"


def runs(text, start=WEDNESDAY, count=2):
    now = datetime.fromisoformat(start).timestamp()
    schedule = parse_schedule(text, "Europe/Paris", now)
    first_run(schedule, now)
    times = itertools.islice(schedule.upcoming(now), count)
    return ", ".join(f"{schedule.local(due):%m-%d %H:%M}" for due in times)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("0 9 * * 0|0 9 * * 7|0 9 * * sun|Sundays at 9", "01-10 09:00, 01-17 09:00"),
        ("0 9 13 * fri", "01-08 09:00, 01-13 09:00"),
        ("@daily|every day at midnight", "01-07 00:00, 01-08 00:00"),
        ("every 2h|every 2 hours|every 120 min", "01-06 14:00, 01-06 16:00"),
        ("in 20 minutes|20m", "01-06 12:20"),
        ("1h30m|in 1 hour and 30 minutes|in 1.5 hours", "01-06 13:30"),
        ("tomorrow 9am|Tomorrow at 9 a.m.|9am tomorrow|at 9am|jan 7 9am", "01-07 09:00"),
        ("2027-01-07T09:00|2027-01-07T08:00Z|2027-01-07 9am|7 January at 09:00", "01-07 09:00"),
        ("tonight at 8pm|this evening at 8|today 20:00", "01-06 20:00"),
        ("every monday 9am|0 9 * * MON", "01-11 09:00, 01-18 09:00"),
        ("next wednesday 9am", "01-13 09:00"),
        ("every mon and thu at 5:30pm", "01-07 17:30, 01-11 17:30"),
        ("daily at 9am and 5pm", "01-06 17:00, 01-07 09:00"),
        ("every morning at 6", "01-07 06:00, 01-08 06:00"),
        ("monthly on the 1st at 9am|first day of the month at 9am", "02-01 09:00, 03-01 09:00"),
        ("last day of the month at 6pm", "01-31 18:00, 02-28 18:00"),
        ("first monday of the month at 9am", "02-01 09:00, 03-01 09:00"),
        ("last friday of every month at 5pm", "01-29 17:00, 02-26 17:00"),
        ("every march 3 at 9am|yearly on 3 March at 9am", "03-03 09:00, 03-03 09:00"),
        ("in two hours|after 2 hours", "01-06 14:00"),
        ("in an hour and a half|in ninety minutes", "01-06 13:30"),
        ("in forty-five minutes|in forty five minutes", "01-06 12:45"),
        ("tonight at seven thirty|today at seven thirty pm", "01-06 19:30"),
        ("every half hour|@every 30m", "01-06 12:30, 01-06 13:00"),
        ("hourly|@hourly|every hour on the hour", "01-06 13:00, 01-06 14:00"),
        ("in 2 days at 9am|the day after tomorrow at nine am", "01-08 09:00"),
        ("every night at 11|nightly at 11pm|once a day at 23:00", "01-06 23:00, 01-07 23:00"),
    ],
)
def test_phrases(texts, expected):
    assert {text: runs(text) for text in texts.split("|")} == dict.fromkeys(
        texts.split("|"), expected
    )


def answer_to(text, now):
    """In the notation of phrasings.txt."""
    try:
        schedule = Schedule.load(parse_schedule(text, "Europe/Paris", now).dump())
        first_run(schedule, now)
    except HermesError as error:
        return f"? {error}"
    due = itertools.islice(schedule.upcoming(now), 100 if schedule.end or schedule.count else 3)
    shown = [f"{schedule.local(at):%Y-%m-%d %H:%M}".removeprefix("2027-") for at in due]
    return "= " + ", ".join(shown[:3] + [f"last {each}" for each in shown[3:][-1:]])


def test_what_people_type():
    now, wrong = datetime.fromisoformat(WEDNESDAY).timestamp(), {}
    _, *groups = Path(__file__).with_name("phrasings.txt").read_text().strip().split("\n\n")
    for expected, *texts in map(str.splitlines, groups):
        for text in texts:
            answer = answer_to(text, now)
            asked = expected[0] == answer[0] == "?" and expected[2:] in answer
            if not asked and answer != expected:
                wrong[text] = answer
            elif not asked:
                # What is stored means the same when it is read again, 40 days later.
                stored = written_down(text, "Europe/Paris", now)
                once, again = (parse_schedule(stored, "Europe/Paris", now + s) for s in (0, 3456e3))
                assert answer_to(stored, now) == expected, stored
                assert once == again or (once.every and once.start == again.start), stored
    assert wrong == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("every other tue 7pm", "every other week on Tuesday at 19:00, from Tue 2027-01-12"),
        ("hourly from 9 to 17 on weekdays", "every weekday, every hour from 09:00 to 17:00"),
        ("first weekday at 9am", "every month on the 1st weekday at 09:00"),
        ("daily 8am until friday", "at 08:00 every day, through Fri 2027-01-08"),
        ("daily 8am and 8:30pm, 5 times", "every day at 08:00 and 20:30, 5 times"),
    ],
)
def test_a_schedule_is_said_back(text, words):
    schedule = parse_schedule(text, "Europe/Paris", datetime.fromisoformat(WEDNESDAY).timestamp())
    assert schedule.in_words() == f"{words} (Europe/Paris)"


def test_a_season_that_has_begun_is_this_years():
    assert runs("mondays 9am from March until June", "2027-04-01T12:00Z", 1) == "04-05 09:00"
    assert runs("mondays 9am from September until June", "2027-10-01T12:00Z", 1) == "10-04 09:00"


def test_a_rule_meets_clock_changes_as_cron_does():
    for zone in ("Europe/Paris", "America/Santiago", "Australia/Lord_Howe"):
        for hour in (0, 2, 23):
            cron = parse_schedule(f"15 {hour} * * *", zone, 0)
            rule = Schedule(zone, rule=DayRule("day"), times=(hour * 60 + 15,))
            start = datetime.fromisoformat(WEDNESDAY).timestamp()
            by_cron, by_rule = (itertools.islice(s.upcoming(start), 300) for s in (cron, rule))
            assert list(by_rule) == list(by_cron)
    text = "every other sunday at 02:30 starting 2027-10-17"
    assert runs(text, "2027-10-31T02:10+01:00") == "11-14 02:30, 11-28 02:30"


def test_only_a_rule_imports_dateutil():
    program = (
        "import sys; from cron.phrases import parse_schedule as parse;"
        "parse('hourly from 9 to 17 on weekdays until june', 'UTC', 0).after(0);"
        "assert 'dateutil' not in sys.modules;"
        "parse('every other day at 9am', 'UTC', 0).after(0);"
        "assert 'dateutil' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_schedule_is_stored_as_earlier_versions_stored_it():
    stored = '["Europe/Paris", "0 8 * * 1-5", 0, 0]'
    assert Schedule.load(stored).dump() == parse_schedule("weekdays 8am", "Europe/Paris", 0).dump()
    assert Schedule.load(stored).dump() == stored


def test_weekdays_are_monday_to_friday():
    for text in ("0 8 * * 1-5", "weekdays at 08:00", "every weekday at 8", "mon-fri 8am"):
        assert runs(text, count=3) == "01-07 08:00, 01-08 08:00, 01-11 08:00"


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("0 7 * * *", "2027-03-27T00:00+01:00", "03-27 07:00, 03-28 07:00"),
        ("0 7 * * *", "2027-10-30T00:00+02:00", "10-30 07:00, 10-31 07:00"),
        ("30 2 * * *", "2027-03-28T00:00+01:00", "03-28 03:00, 03-29 02:30"),
        ("30 2 * * *", "2027-10-31T00:00+02:00", "10-31 02:30, 11-01 02:30"),
        ("30 2 * * *", "2027-10-31T02:10+01:00", "11-01 02:30, 11-02 02:30"),
        ("0 0 * * *", "2027-03-27T12:00+01:00", "03-28 00:00, 03-29 00:00"),
    ],
)
def test_clock_changes(text, start, expected):
    assert runs(text, start) == expected


@pytest.mark.parametrize(
    ("texts", "reply"),
    [
        ("at 8|tomorrow at 5|daily at 5:30", r"am or .*pm\?"),
        ("every night at 2|tonight at 1", r"am or .*pm\?"),
        ("every night at 12|tonight at 12", "start or the end of that day"),
        (
            "9am EST|daily 9am Europe/Paris|daily 09:00 GMT+3|9am UTC-05:00|9am AEST",
            "time zone apart",
        ),
        ("monday 9am", "Once or every week"),
        ("every monday|tomorrow|every day|2027-03-01", "At what time"),
        ("03/04 9am", "Which is the month"),
        ("0 0 30 2 *|2020-01-01T00:00|today 9am|61 * * * *|in 0m", "never fires"),
        ("0001-01-01T00:00|9999-12-31T23:59-12:00", "not a schedule"),
        ("0 0 9 * * *", "Write five"),
        ("every 5s", "once a minute"),
        ("|soon|@reboot|daily 25:00", "not a schedule"),
    ],
)
def test_what_is_unclear_or_impossible_is_not_guessed(texts, reply):
    for text in texts.split("|"):
        with pytest.raises(HermesError, match=reply):
            runs(text)


def test_only_times_of_day_need_a_zone():
    for text in (
        "in 5m",
        "every 2h",
        "*/5 * * * *",
        "every 10m for 2 hours",
        "2030-01-01T09:00+01:00",
    ):
        assert parse_schedule(text, None, 0).after(0)
    for text in ("@daily", "tomorrow 9am", "2030-01-01T09:00"):
        with pytest.raises(ZoneNeeded):
            parse_schedule(text, None, 0)


PIECES = "every in at next mon - day month march 0 9 31st 9am 5:30 * */5 L 1h and tonight ,"
PIECES += " other until from for times between 2 week year last except FREQ=DAILY;BYHOUR=9"


@given(st.lists(st.sampled_from(PIECES.split(" ")) | st.text(max_size=3), max_size=6))
def test_any_text_is_a_schedule_or_gets_a_clear_error(words):
    try:
        answer = runs(" ".join(words))
    except HermesError as error:
        answer = str(error)
    assert answer
