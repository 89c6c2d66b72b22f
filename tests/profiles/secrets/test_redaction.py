import json
from urllib.parse import quote, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from profiles.secrets.redaction import Redactor
from profiles.settings.load import load_settings
from profiles.settings.schema import Settings
from tests.bot import ALICE
from tests.standins.model import Events, chunk

SECRET = '123:ab/c d"e+0123456789'


def test_every_secret_in_the_settings_is_known():
    redact = Redactor.for_settings(
        Settings(
            model={"api_key": "ollama", "base_url": "http://me:p%40ssw0rd-1@proxy"},
            fallback_providers=[{"name": "spare", "api_key": "sk-fallback-key"}],
            telegram={"bot_token": "123:telegram-token"},
        )
    )
    text = "ollama sk-fallback-key /bot123:telegram-token/ p@ssw0rd-1 p%40ssw0rd-1"
    assert redact(text) == "ollama [redacted] /bot[redacted]/ [redacted] [redacted]"


def test_a_key_that_no_setting_uses_is_known_too(home):
    home.env_file.write_text("SPARE_API_KEY=sk-spare-key\nHERMES_MODEL=a-long-model-name\n")
    redact = Redactor.for_settings(load_settings(home))
    assert redact("sk-spare-key a-long-model-name") == "[redacted] a-long-model-name"


async def test_a_secret_in_the_models_reasoning_is_not_kept(idle_bot, model):
    bot = await idle_bot.start(model={"api_key": "sk-test-12345678"})
    thoughts = [chunk(reasoning_content=piece) for piece in ("It is sk-test-", "12345678.")]
    model.answers(Events([*thoughts, chunk("stop", content="Done.")]))
    assert await bot.ask(ALICE, "think") == "Done."
    stored = "".join(row[0] for row in await bot.db.all("SELECT body FROM messages"))
    assert "It is [redacted]." in stored


def test_encoded_forms_go_too():
    for form in (quote(SECRET), quote(SECRET, safe=""), quote_plus(SECRET), json.dumps(SECRET)):
        assert Redactor([SECRET])(form).strip('"') == "[redacted]"


def test_a_secret_that_contains_another_goes_whole():
    assert Redactor(["abcdefgh", "abcdefgh-and-more"])("abcdefgh-and-more") == "[redacted]"


@given(st.text("xy "), st.text("xy "))
def test_no_snapshot_of_a_stream_shows_the_start_of_a_secret(before, after):
    redact, text = Redactor([SECRET]), before + SECRET + after
    for length in range(len(text) + 1):
        assert (before + "[redacted]" + after).startswith(redact.partial(text[:length]))
    assert redact.partial(text) == redact(text)


def test_ordinary_text_is_left_alone():
    for redact in (Redactor(), Redactor([SECRET, "not-needed"])):
        assert redact.partial("123 is not-needed.") == "123 is not-needed."
