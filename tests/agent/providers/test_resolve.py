import asyncio
import sys

import pytest
from aiohttp import web
from pydantic import ValidationError

from agent.model import Usage
from agent.providers.endpoints import filled_in
from profiles.base.errors import HermesError
from profiles.settings.models import ModelSettings
from tests.agent.providers.builders import ask
from tests.standins.model import Events, ModelServer, Refuse, chunk


@pytest.mark.parametrize(
    ("given", "mode", "root", "variable"),
    [
        ({"provider": "OpenAI"}, "responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        (
            {"base_url": "https://api.anthropic.com/"},
            "anthropic_messages",
            "https://api.anthropic.com/v1",
            "ANTHROPIC_API_KEY",
        ),
        (
            {"base_url": "https://api.deepseek.com/anthropic"},
            "anthropic_messages",
            "https://api.deepseek.com/anthropic/v1",
            "DEEPSEEK_API_KEY",
        ),
        (
            {"base_url": "https://openrouter.ai/api/v1/chat/completions"},
            "chat_completions",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
        ),
        ({"base_url": "http://gpu:11434"}, "chat_completions", "http://gpu:11434/v1", None),
        (
            {"base_url": "https://api.openai.com.example/v1"},
            "chat_completions",
            "https://api.openai.com.example/v1",
            None,
        ),
    ],
)
def test_the_mode_and_address_are_inferred(given, mode, root, variable):
    settings = ModelSettings(name="m", **given)
    filled = filled_in(settings)
    assert (filled.api_mode, filled.base_url, settings.key_variable) == (mode, root, variable)


def test_the_main_key_goes_only_to_its_own_address():
    main = ModelSettings(name="main", provider="openrouter", api_key="key")
    entries = [{}, {"provider": "openrouter"}, {"provider": "nous"}, {"base_url": "http://gpu/v1"}]
    lent = [bool(filled_in(ModelSettings(name="m", **each), main).api_key) for each in entries]
    assert lent == [True, True, False, False]


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"name": "m"}, "HERMES_BASE_URL"),
        ({"provider": "openai"}, "HERMES_MODEL"),
        ({"name": "m", "provider": "openai", "api_key": "sk-\u200bx"}, "copy it again"),
        ({"name": "m", "provider": "anthropic"}, "hermes-gateway[anthropic]"),
        ({"provider": "local"}, "hermes-gateway[local]"),
    ],
)
async def test_settings_that_cannot_work_stop_the_start(connect, monkeypatch, given, remedy):
    for missing in ("anthropic", "llama_cpp"):
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(HermesError) as caught:
        await connect(given)
    assert remedy in str(caught.value)


def test_only_the_local_provider_has_a_default_model():
    assert ModelSettings(provider="local").name.endswith(".gguf")
    assert ModelSettings(provider="local", name="mine").name == "mine"
    assert ModelSettings(provider="ollama").name is None


def test_an_unknown_provider_lists_the_known_ones():
    with pytest.raises(ValidationError, match="openrouter"):
        ModelSettings(provider="open-router")


async def test_models_are_chosen_by_name_and_by_task(server, connect):
    models = await connect(
        server.settings(), models=[{"name": "big"}], auxiliary={"summary": {"name": "small"}}
    )
    await models.warm()
    assert not server.requests
    assert models.names == ("stand-in", "big")
    assert models.for_task("judge") is None
    assert (await models.for_task("summary").complete(ask())).model == "small"
    server.answers("Hello.", Refuse(402), "Hello.")
    answered = [(await models.named("big").complete(ask())).model for _ in range(2)]
    assert answered == ["big", "stand-in"]
    with pytest.raises(HermesError, match="stand-in, big"):
        models.named("bgi")


async def test_cost_counts_cached_tokens_at_their_own_price(server, connect):
    main = server.settings(input_price=3, output_price=15, cached_price=0.3)
    models = await connect(main, models=[{"name": "flat", "input_price": 2}, {"name": "free"}])
    usage = Usage(input_tokens=2_000_000, output_tokens=100_000, cached_tokens=1_000_000)
    assert [models.cost(name, usage) for name in models.names] == pytest.approx([4.8, 4, 0])


class Listing(ModelServer):
    def __init__(self, *listings):
        super().__init__()
        self.listings = list(listings)

    def routes(self):
        return [*super().routes(), web.get("/props", self._props)]

    async def _models(self, _):
        listing = self.listings.pop(0)
        return web.Response(status=listing) if type(listing) is int else web.json_response(listing)

    async def _props(self, _):
        return web.json_response({"default_generation_settings": {"n_ctx": 4096}})


LISTED = {"data": [{"id": "x", "context_length": 1}, {"id": "stand-in", "max_model_len": 9000}]}


@pytest.mark.parametrize(
    ("listing", "length"),
    [
        (LISTED, 9000),
        ({"data": [{"id": "q8.gguf", "owned_by": "llamacpp"}]}, 4096),
        ({"data": ["odd", {"id": "stand-in", "context_length": "many"}]}, 32_768),
        (404, 32_768),
    ],
)
async def test_the_server_is_asked_once_for_its_window(enter, connect, clock, listing, length):
    server = await enter(Listing(listing, {}))
    models = await connect(server.settings(), models=[{"name": "set", "context_length": 5000}])
    lengths = await asyncio.gather(*map(models.context_length, (None, "stand-in", "set")))
    clock.advance(3600)
    assert [*lengths, await models.context_length(None)] == [length, length, 5000, length]
    assert server.listings == [{}]


async def test_a_server_that_was_still_starting_is_asked_again(enter, connect, clock):
    models = await connect((await enter(Listing(503, LISTED))).settings())
    assert [await models.context_length(None) for _ in range(2)] == [32_768, 32_768]
    clock.advance(61)
    assert await models.context_length(None) == 9000


async def test_a_server_that_drops_part_of_the_prompt_is_reported_once(server, models, caplog):
    long = ask("sentences " * 5000)
    await models.complete(long)
    assert not caplog.text
    server.answers(Events([chunk("stop", content="Eh?") | {"usage": {"prompt_tokens": 4096}}]))
    for _ in range(2):
        await models.complete(long)
    assert caplog.text.count("OLLAMA_CONTEXT_LENGTH") == 1
