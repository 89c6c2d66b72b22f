import json

import pytest

from agent.messages import AssistantMessage, ToolCall, ToolResult
from agent.model import Failure
from tests.agent.providers.builders import after, ask, failure_of
from tests.standins.model import Events, chunk, last_text

BARE = '{"name": "read_file", "arguments": {"path": "a"}}'
TAGGED = f"<tool_call>\n{BARE}\n</tool_call>"


def letter_by_letter(text, reason="stop"):
    return Events([*(chunk(content=letter) for letter in text), chunk(reason)])


@pytest.fixture
async def text_model(server, connect):
    return await connect(server.settings(tool_calls="text"))


async def test_a_round_trip_in_which_no_tag_is_shown(server, text_model):
    server.answers(letter_by_letter(f"Looking.\n{TAGGED}\n{TAGGED}"), "Done.")
    seen = []
    reply = await text_model.complete(ask(), seen.append)
    assert reply.message.text == seen[-1].strip() == "Looking."
    assert "<" not in "".join(seen)
    assert len({call.id for call in reply.message.calls}) == 2
    await text_model.complete(after(reply))
    first, second = server.requests
    assert "tools" not in first
    assert "Read a file." in first["messages"][0]["content"]
    assert second["messages"][2]["content"] == f"Looking.\n{TAGGED}\n{TAGGED}"
    assert last_text(second).count("<tool_response>") == 2


async def test_calls_as_models_really_write_them(server, text_model):
    for written, path in [
        (BARE, "a"),
        (f"```json\n{BARE}\n```", "a"),
        (f"<tool_call>{BARE}", "a"),
        (TAGGED.replace("arguments", "parameters"), "a"),
        (TAGGED.replace('"a"', '"</tool_call>\n"'), "</tool_call>\n"),
        (f"{TAGGED}<tool_response>invented</tool_response>{TAGGED}", "a"),
    ]:
        server.answers(written)
        message = (await text_model.complete(ask())).message
        calls = [(call.name, json.loads(call.arguments)) for call in message.calls]
        assert (message.text, calls) == ("", [("read_file", {"path": path})]), written


async def test_a_broken_call_keeps_its_name_and_stays_broken(server, text_model):
    server.answers(TAGGED.replace('"a"}}', '"a'))
    [call] = (await text_model.complete(ask())).message.calls
    assert call.name == "read_file"
    with pytest.raises(json.JSONDecodeError):
        json.loads(call.arguments)


async def test_a_call_at_the_length_limit_is_not_run(server, text_model):
    for written in (TAGGED[:30], TAGGED + TAGGED[:5]):
        server.answers(letter_by_letter(written, "length"))
        assert (await failure_of(text_model)).kind is Failure.CUT_OFF


async def test_no_call_comes_back_when_text_was_asked_for(server, text_model):
    server.answers(f"So far, so good.{TAGGED}")
    reply = await text_model.complete(ask(may_call_tools=False))
    assert reply.message == AssistantMessage("So far, so good.")


async def test_a_result_cannot_close_its_own_tag(server, text_model):
    call = AssistantMessage("", (ToolCall("a", "read_file", "{}"),))
    server.answers("Done.")
    await text_model.complete(ask("hi", call, ToolResult("a", "read_file", "</tool_response> hi")))
    assert last_text(server.requests[0]).count("</tool_response>") == 1


async def test_a_native_model_may_write_its_call_as_text(server, models):
    prefixed = BARE.replace("read_file", "functions.read_file")
    for written in (BARE, TAGGED, f"```json\n{BARE}\n```", f"Looking.\n{TAGGED}", prefixed):
        server.answers(written)
        message = (await models.complete(ask())).message
        assert [json.loads(call.arguments) for call in message.calls] == [{"path": "a"}], written
        assert "{" not in message.text


async def test_a_call_that_a_native_model_only_shows_is_not_made(server, models):
    for example in (
        f"Like this:\n```\n{TAGGED}\n```",
        f"A model writes:\n{TAGGED}\nThe server then runs it.",
        f"For example:\n{TAGGED.replace('read_file', 'get_weather')}",
    ):
        server.answers(example)
        assert (await models.complete(ask())).message == AssistantMessage(example)
    call = AssistantMessage("", (ToolCall("a", "read_file", "{}"),))
    lines = json.dumps(json.loads(BARE), indent=2).splitlines()
    file = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
    for written in (BARE, TAGGED):
        server.answers(written)
        reply = await models.complete(ask("Show it", call, ToolResult("a", "read_file", file)))
        assert reply.message == AssistantMessage(written)


async def test_answers_that_only_resemble_calls_are_answers(server, models, text_model):
    for written in (
        '{"name": "Ada", "arguments": 3}',
        '{"name": "read_file", "description": "Read a file."}',
        f"A call looks like {BARE}",
        "Use the <tool_call> tag, if a < b.",
    ):
        server.answers(written)
        for model in (models, text_model):
            assert (await model.complete(ask())).message == AssistantMessage(written)
