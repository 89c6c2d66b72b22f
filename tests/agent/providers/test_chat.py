from agent.model import Failure
from tests.agent.providers.asking import ask, failure_of
from tests.standins.model import Call


async def test_text_streams_and_usage_is_reported(models):
    seen = []
    reply = await models.complete(ask("hello there"), seen.append)
    assert reply.message.text == seen[-1] == "You said: hello there"
    assert len(seen) > 1
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0
    assert reply.model == "stand-in"


async def test_calls_are_put_together_from_fragments(server, models):
    server.answers(["Looking.", Call("read_file", path="a.txt"), Call("read_file", path="b.txt")])
    message = (await models.complete(ask())).message
    assert message.text == "Looking."
    assert [c.arguments for c in message.calls] == ['{"path": "a.txt"}', '{"path": "b.txt"}']


async def test_the_environment_neither_redirects_nor_lends_a_key(server, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/elsewhere")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer ambient\nX-Key: ambient")
    assert (await (await connect(server.settings())).complete(ask())).message.text
    assert (await failure_of(await connect(server.settings(api_key=None)))).kind is Failure.AUTH
    assert "ambient" not in str(server.headers)
