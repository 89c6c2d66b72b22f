import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.base import Quote, Sender
from adapters.slack import decode
from adapters.slack.api import Bot

BOT = Bot("UBOT", "BBOT", "T1")
NAMES = {"U1": "Ann", "C2": "news"}


def decoded(**fields):
    return decode.message("C1", {"ts": "5.000001", "user": "U1"} | fields, BOT, NAMES, {"stop"})


@pytest.mark.parametrize(
    ("mrkdwn", "text"),
    [
        ("<@U1>, <@U9> and <@U8|bob>", "@Ann, @U9 and @bob"),
        ("<#C2> <#C2|> <#C3|dev>", "#news (slack:C2) #news (slack:C2) #dev (slack:C3)"),
        ("<!here> <!subteam^S1|@ops>", "@here @ops"),
        ("<https://a.example/?x=1&amp;y|the page>", "the page (https://a.example/?x=1&y)"),
        ("<https://a.example|https://a.example>", "https://a.example"),
        ("run <http://main.py|main.py>", "run main.py"),
        ("<mailto:a@b.example|a@b.example>", "a@b.example"),
    ],
)
def test_mrkdwn_reads_as_it_was_written(mrkdwn, text):
    assert decode.readable(mrkdwn, NAMES) == text


@given(st.lists(st.sampled_from(["<", ">", "&", "&lt;", "amp;", "@U1", "|", "é"])).map("".join))
def test_escaped_text_comes_back_whole(text):
    assert decode.readable(html.escape(text, quote=False), NAMES) == text


@pytest.mark.parametrize(
    ("mrkdwn", "text", "addressed"),
    [
        ("!stop", "/stop", True),
        ("<@UBOT>: !Stop\nnow", "/stop\nnow", True),
        ("!stopping", "!stopping", False),
        ("! stop", "! stop", False),
        ("ask <@UBOT> about it", "ask about it", True),
        ("<@UBOTX> hi", "@UBOTX hi", False),
        ("&lt;@UBOT&gt;", "<@UBOT>", False),
    ],
)
def test_what_is_for_the_bot(mrkdwn, text, addressed):
    message = decoded(text=mrkdwn)
    assert (message.text, message.addressed) == (text, addressed)


@pytest.mark.parametrize(
    "fields",
    [{"user": "UBOT"}, {"user": None, "bot_id": "BBOT"}]
    + [{"subtype": name} for name in ("message_changed", "message_deleted", "channel_join")],
)
def test_only_what_others_say_counts(fields):
    assert decoded(text="hi", **fields) is None


def test_another_bot_is_marked():
    message = decoded(user=None, subtype="bot_message", bot_id="B7", username="CI", files=None)
    assert message.sender == Sender("B7", "CI", is_bot=True)


def test_a_thread_s_opening_message_stands_in_the_channel():
    assert decoded(thread_ts="5.000001").address.thread == ""
    broadcast = decoded(thread_ts="4.000001", subtype="thread_broadcast", root={"user": "UBOT"})
    assert broadcast.address.thread == "4.000001" and broadcast.addressed


def test_a_forwarded_message_is_a_quote_and_a_link_preview_is_not():
    preview = {"text": "A page", "from_url": "https://a.example"}
    share = {"is_share": True, "author_name": "Bob", "text": "<@UBOT> !stop &amp; go"}
    message = decoded(text="see", attachments=[preview, share])
    assert message.quote == Quote("Bob", "@UBOT !stop & go")
    assert (message.text, message.addressed) == ("see", False)
    assert decoded(attachments=[preview]).quote is None


def test_only_the_senders_own_recording_is_a_voice_note():
    clips = [{"id": "F1", "subtype": "slack_audio", "user": user} for user in ("U1", "U2")]
    assert [clip.voice for clip in decoded(files=clips).attachments] == [True, False]
