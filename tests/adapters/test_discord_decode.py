import pytest

from adapters.base import Quote
from adapters.discord.decode import Decoder, place

ANN = {"id": "1", "username": "ann"}
BOT = {"id": "900", "username": "Hermes", "bot": True}


def decoded(content="", **fields):
    general = place({"id": "30", "type": 0, "name": "general"})
    decoder = Decoder("900", {"help"}, {"701"}, places={"30": general})
    data = {"id": "5", "channel_id": "30", "author": ANN, "content": content} | fields
    return decoder.message(data, general)


@pytest.mark.parametrize(
    ("content", "fields", "text", "addressed"),
    [
        (
            "<@900> hi <@!1> in <#30>",
            {"mentions": [BOT, ANN]},
            "hi @ann in #general (discord:30)",
            True,
        ),
        ("<@&701> hi", {"mention_roles": ["701"]}, "hi", True),
        ("@everyone <@&8>", {"mention_roles": ["8"]}, "@everyone <@&8>", False),
        ("!Help me\n  now", {}, "/help me\n  now", True),
        ("<@900> !help", {"mentions": [BOT]}, "/help", True),
        ("/help", {}, "/help", True),
        ("!play a song", {}, "!play a song", False),
        ("/help/me.txt", {}, "/help/me.txt", False),
        (
            "nice <a:wave:77>",
            {"sticker_items": [{"name": "Hi"}]},
            "nice :wave: [sticker: Hi]",
            False,
        ),
    ],
)
def test_text_and_whom_it_is_for(content, fields, text, addressed):
    message = decoded(content, **fields)
    assert (message.text, message.addressed) == (text, addressed)


def test_a_reply_to_the_bot_is_addressed_even_without_a_ping():
    message = decoded("why?", type=19, referenced_message={"author": BOT, "content": "No."})
    assert (message.addressed, message.quote) == (True, Quote("Hermes", "No."))
    assert decoded("why?", type=19, referenced_message=None).quote is None


def test_a_forward_is_a_quote_and_never_a_command():
    file = {"id": "9", "filename": "a.txt", "content_type": "text/plain; charset=utf-8"}
    original = {"content": "/help", "attachments": [file], "embeds": [{"title": "News"}]}
    message = decoded(message_snapshots=[{"message": original}])
    assert (message.text, message.addressed) == ("", False)
    assert message.quote.text == "/help\nNews\n[file: a.txt]"
    assert [(a.ref, a.media_type) for a in message.attachments] == [("30/5/9", "text/plain")]


def test_only_the_senders_own_recording_is_a_voice_note():
    recording = {"attachments": [{"id": "9", "filename": "a.ogg", "waveform": "AAAA"}]}
    assert decoded(**recording).attachments[0].voice
    assert not decoded(message_snapshots=[{"message": recording}]).attachments[0].voice


def test_who_is_speaking():
    assert decoded(member={"nick": "Annie"}).sender.name == "Annie"
    assert decoded(author={"id": "2", "username": "echo", "bot": True}).sender.is_bot
    assert decoded(author=BOT) is None
    assert decoded("a thread's name", type=18) is None
