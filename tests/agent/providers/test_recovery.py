import asyncio
import json
import socket

import pytest
from aiohttp import web

from agent.messages import Image, UserMessage
from agent.model import Failure
from agent.providers.failures import refusal
from agent.providers.images import NOTE
from profiles.settings.models import ModelSettings
from tests.agent.providers.builders import ask, failure_of
from tests.standins.model import Events, ModelServer, Refuse, chunk
from tests.waiting import until


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (401, {"message": "Incorrect API key provided: sk-se***et"}, Failure.AUTH),
        (400, [{"error": {"message": "Please pass a valid API key"}}], Failure.AUTH),
        (402, {"message": "Insufficient Balance"}, Failure.QUOTA),
        (429, {"code": "insufficient_quota"}, Failure.QUOTA),
        (400, {"error": {"message": "Your credit balance is too low"}}, Failure.QUOTA),
        (429, {"message": "Too many tokens a minute: reduce the length"}, Failure.RATE),
        (429, {"message": "Request too large for m on tokens per min"}, Failure.OVERFLOW),
        (None, {"code": 429}, Failure.RATE),
        (529, {"type": "overloaded_error"}, Failure.OVERLOAD),
        (502, "<html>\n<h1>Bad gateway</h1>", Failure.OVERLOAD),
        (400, {"message": "prompt is too long: 210000 tokens > 200000"}, Failure.OVERFLOW),
        (500, {"message": "the request exceeds the available context size"}, Failure.OVERFLOW),
        (None, {"code": "context_length_exceeded"}, Failure.OVERFLOW),
        (503, {"message": "llama-vision is loading"}, Failure.OVERLOAD),
        (403, {"message": "Your input was flagged by moderation"}, Failure.BAD_REQUEST),
        (500, {"message": "image input is not supported"}, Failure.BAD_REQUEST),
        (413, None, Failure.OVERFLOW),
        (404, {"detail": "Not Found"}, Failure.BAD_REQUEST),
        (400, {"message": "Bad header:\nBearer sk-secret"}, Failure.BAD_REQUEST),
    ],
)
def test_refusals_are_typed_and_reported_without_the_key(status, body, kind):
    error = refusal(ModelSettings(name="m", api_key="sk-secret"), status, body)
    assert error.kind is kind
    assert not any(unfit in str(error) for unfit in ("sk-se", "\n", "<"))


async def test_retries_are_bounded_and_only_for_transient_failures(server, models, clock):
    for answer, kind, attempts in [
        (Refuse(503), Failure.OVERLOAD, 4),
        (Refuse(429), Failure.RATE, 4),
        (Refuse(429, retry_after=1800), Failure.RATE, 1),
        (" ", Failure.EMPTY, 3),
        (Events(["{not json"]), Failure.CUT_OFF, 3),
        (Events([chunk("content_filter")]), Failure.BAD_REQUEST, 1),
        (Refuse(400), Failure.BAD_REQUEST, 1),
        (Refuse(401), Failure.AUTH, 1),
    ]:
        server.answers(answer)
        server.requests.clear()
        assert ((await failure_of(models)).kind, len(server.requests)) == (kind, attempts)
    assert clock.slept[:3] == sorted(clock.slept[:3])


async def test_a_retry_starts_the_text_over(server, models):
    server.answers(Events([chunk(content="Lost")]), "Whole.")
    seen = []
    await models.complete(ask(), seen.append)
    assert seen == ["Lost", "Whole."]


async def test_a_silent_server_runs_into_the_deadline(server, connect):
    server.script = lambda _: asyncio.Event().wait()
    assert "silent" in str(await failure_of(await connect(server.settings(timeout=0.02))))


async def test_a_request_that_hung_is_sent_again(server, connect, clock):
    async def hangs_once(_):
        if len(server.requests) == 1:
            clock.advance(300)
            await asyncio.Event().wait()
        return "Hello."

    server.script = hangs_once
    models = await connect(server.settings(timeout=0.3))
    assert (await models.complete(ask())).message.text == "Hello."


async def test_a_server_that_is_down_names_the_setting(connect):
    with socket.socket() as closed:  # held, so that no other test is given its port
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert "base_url" in str(await failure_of(await connect({"name": "m", "base_url": url})))


async def test_a_web_page_is_not_taken_for_an_api(enter, connect):
    class Site(ModelServer):
        async def _complete(self, _):
            return web.Response(text="<p>Welcome</p>", content_type="text/html")

    models = await connect((await enter(Site())).settings())
    assert "base_url is a web page" in str(await failure_of(models))


async def test_cancelling_hangs_up_on_the_provider(server, models):
    seen, ended = [], []

    async def endless(_):
        try:
            yield "Going"
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    server.script = endless
    task = asyncio.create_task(models.complete(ask(), seen.append))
    await until(lambda: seen)
    task.cancel()
    assert await until(lambda: ended)


@pytest.fixture
async def chain(server, connect):
    return await connect(server.settings(name="first"), fallback_providers=[{"name": "second"}])


def asked(server):
    return [request["model"] for request in server.requests]


async def test_a_long_wait_moves_on_at_once_and_cools_one_model(server, chain, clock):
    server.answers(Refuse(429, retry_after=1800), "Hello.")
    assert (await chain.complete(ask())).model == "second"
    clock.advance(1700)
    await chain.named("first").complete(ask())
    clock.advance(101)
    await chain.complete(ask())
    assert asked(server) == ["first", "second", "second", "first"]
    assert not clock.slept


async def test_a_bad_request_cools_nothing(server, chain):
    server.answers(Refuse(400), "Hello.")
    assert [(await chain.complete(ask())).model for _ in range(2)] == ["second", "first"]


async def test_when_all_are_cooling_the_soonest_is_tried(server, chain):
    server.answers(Refuse(402), Refuse(429, retry_after=100), "Hello.")
    assert (await failure_of(chain)).retry_after == 100  # the transient one
    assert (await chain.complete(ask())).model == "second"


async def test_overflow_is_raised_at_once(server, chain):
    server.window = 200
    assert (await failure_of(chain, ask("word " * 200))).kind is Failure.OVERFLOW
    assert asked(server) == ["first"]


def picture(data):
    return UserMessage("Look.", images=(Image("image/png", data),))


def refusing(marker, message):
    return lambda request: Refuse(400, message) if marker in json.dumps(request) else "Fine."


async def test_a_model_without_vision_gets_notes_from_then_on(server, models):
    server.script = refusing("image_url", "image_url is only supported by certain models")
    await models.complete(ask(picture("AAAA"), picture("BBBB")))
    await models.complete(ask(picture("CCCC")))
    assert [json.dumps(request).count(NOTE) for request in server.requests] == [0, 2, 1]


@pytest.mark.parametrize(
    "message", ["image exceeds 5 MB maximum", "You uploaded an unsupported image", "Bad image"]
)
async def test_one_bad_image_neither_breaks_a_chat_nor_turns_vision_off(server, models, message):
    server.script = refusing("HUGE", message)
    await models.complete(ask(picture("AAAA"), picture("HUGE")))
    await models.complete(ask(picture("AAAA"), picture("HUGE"), picture("BBBB"), "hi"))
    assert [json.dumps(request).count("base64") for request in server.requests] == [2, 1, 2]


async def test_a_refusal_that_only_mentions_images_is_not_remembered(server, models):
    server.answers(*[Refuse(400, "Invalid schema for the tool resize_image")] * 2, "Fine.")
    assert (await failure_of(models, ask(picture("AAAA")))).kind is Failure.BAD_REQUEST
    await models.complete(ask(picture("AAAA")))
    assert "AAAA" in json.dumps(server.requests[-1])
