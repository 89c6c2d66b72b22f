import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.edit import set_in_section, set_settings
from profiles.settings.load import load_section, load_settings
from profiles.settings.platforms import ChannelSettings

SECRET = "sk-canary-0123456789"
FALLBACK = "fallback_providers:"


@pytest.mark.parametrize(
    ("before", "key", "value", "after"),
    [
        ("", "HERMES_MODEL", "a", "model:\n  name: a\n"),
        ("# mine", "owners", "slack:U1, slack:U2", "# mine\nowners: [slack:U1, slack:U2]\n"),
        ("model: a  # why\n", "model.name", "b", "model: b  # why\n"),
        ("model:\n    name: 'a'  # why\n", "model", "b #1", 'model:\n    name: "b #1"  # why\n'),
        ("model:\n  name:  # why\n\n# end\n", "model", "b", "model:\n  name: b  # why\n\n# end\n"),
        ("model:\n  name: |\n    a\n\n# end\n", "model", "b", "model:\n  name: b\n\n# end\n"),
        ("model:  # why\nowners:\n", "model", "b", "model:  # why\n  name: b\nowners:\n"),
        ("model: a # b\n", "model.timeout", "5", "model: # b\n  name: a\n  timeout: 5\n"),
        ("model: {name: a} # b\n", "model.timeout", "5", "model: {name: a, timeout: 5} # b\n"),
        ("{model: a}\n", "model.timeout", "5", "{model: {name: a, timeout: 5}}\n"),
        ("model: {}\n", "model", "a", "model: {name: a}\n"),
        (
            "model:\n    name: a # b\n\n# c\nowners:\n",
            "model.timeout",
            "5",
            "model:\n    name: a # b\n    timeout: 5\n\n# c\nowners:\n",
        ),
        ("limits:\n  iterations: many\n", "limits.iterations", "5", "limits:\n  iterations: 5\n"),
        ("limits:\n  iterations: 5\n", "limits.iterations", "", 'limits:\n  iterations: ""\n'),
        (
            "owners:\n# Ann\n- slack:U1  # work\n- slack:U2\n# end\n",
            "owners",
            "slack:U1,slack:U3,slack:U4",
            "owners:\n# Ann\n- slack:U1  # work\n- slack:U3\n- slack:U4\n# end\n",
        ),
        (
            "slack:\n",
            "slack.channels.C1:1700000000.000100.answer_all",
            "on",
            "slack:\n  channels:\n    C1:1700000000.000100:\n      answer_all: on\n",
        ),
        ("", "fallback_providers.0.name", "a", f"{FALLBACK}\n  - name: a\n"),
        ("", "fallback_providers", "[{name: a}]", f"{FALLBACK} [{{name: a}}]\n"),
        (f"{FALLBACK}\n- a\n", "fallback_providers.1", "b", f"{FALLBACK}\n- a\n- name: b\n"),
        (f"{FALLBACK} [a, b]\n", "fallback_providers.1", "c", f"{FALLBACK} [a, c]\n"),
        (
            "telegram: &t\n  home_channel: 1\ndiscord: *t\n",
            "discord.home_channel",
            "2",
            "telegram: &t\n  home_channel: 1\ndiscord:\n  <<: *t\n  home_channel: 2\n",
        ),
    ],
)
def test_only_the_key_changes(home, before, key, value, after):
    home.config.write_text(before)
    set_settings(home, {key: value})
    assert home.config.read_text() == after
    assert not home.env_file.exists()


def test_references_comments_and_line_ends_stay(home, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    before = "\ufeff# Café\r\nmodel:\r\n  api_key: ${KEY}  # vault\r\n  name: old\r\n".encode()
    home.config.write_bytes(before)
    set_settings(home, {"model.name": "new"})
    assert home.config.read_bytes() == before.replace(b"old", b"new")


def test_a_literal_secret_goes_to_the_env_file_and_a_reference_does_not(tmp_path, monkeypatch):
    home = Home(tmp_path / "new")
    monkeypatch.setenv("TOKEN", "resolved-token")
    values = {
        "model.api_key": SECRET,
        "fallback_providers.0.name": "spare",
        "fallback_providers.0.api_key": SECRET + "2",
        "telegram.bot_token": "${TOKEN}",
    }
    notes = set_settings(home, values)
    assert SECRET not in home.config.read_text() + str(notes)
    assert "resolved-token" not in home.config.read_text() + home.env_file.read_text()
    assert home.env_file.stat().st_mode & 0o777 == 0o600
    loaded = load_settings(home)
    assert loaded.model.api_key.get_secret_value() == SECRET
    assert loaded.fallback_providers[0].api_key.get_secret_value() == SECRET + "2"
    assert loaded.telegram.bot_token.get_secret_value() == "resolved-token"


@pytest.mark.parametrize("old", ["a", "'a # b'", '"a\nb"'])
def test_a_key_in_the_env_file_is_changed_there(home, old):
    home.env_file.write_text(f"# top\n\nexport HERMES_MODEL={old}  # why\nHERMES_OWNERS=\n")
    set_settings(home, {"model.name": "c"})
    assert home.env_file.read_text() == "# top\n\nexport HERMES_MODEL=c  # why\nHERMES_OWNERS=\n"
    assert not home.config.exists()


def test_an_override_is_named_and_does_not_hide_a_wrong_value(home, monkeypatch):
    monkeypatch.setenv("HERMES_LIMITS_ITERATIONS", "5")
    notes = set_settings(home, {"limits.iterations": "6"})
    assert "while HERMES_LIMITS_ITERATIONS is set in the environment" in notes[-1]
    with pytest.raises(HermesError, match="integer"):
        set_settings(home, {"limits.iterations": "many"})


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("limits.iterations", "0", "greater than 0"),
        ("limits.iteration", "1", "Did you mean limits.iterations?"),
        ("HERMES_MODLE", "a", "Did you mean HERMES_MODEL?"),
        ("slack.bot_token", SECRET, "Slack needs both"),
        ("model.api_key", "${ABSENT}", "is not set"),
        ("fallback_providers", f"[{{name: a, api_key: {SECRET}}}]", "by its own key"),
        ("fallback_providers", "[{name: a", "not valid YAML"),
        ("fallback_providers.3.name", "a", "the next free one is 0"),
    ],
)
def test_a_refusal_changes_nothing(home, key, value, expected):
    home.config.write_text("model: a\n")
    with pytest.raises(HermesError) as caught:
        set_settings(home, {key: value})
    assert expected in str(caught.value)
    assert SECRET not in str(caught.value)
    assert home.config.read_text() == "model: a\n"
    assert not home.env_file.exists()


awkward = st.text(st.sampled_from("ab #:'\"\\\n\t-[]{},&*!|>%@~=é😀\x85\u2028“”")).map(str.strip)


@settings(max_examples=60)
@given(text=awkward)
def test_any_text_comes_back_from_a_section(tmp_path, text):
    path = tmp_path / "config.yaml"
    assert set_in_section(path, ChannelSettings, {"prompt": text}).prompt == text
    assert load_section(path, ChannelSettings).prompt == text


@settings(max_examples=40)
@given(secret=awkward.filter(bool))
def test_any_secret_comes_back_from_the_env_file(home, secret):
    set_settings(home, {"model.api_key": secret})
    assert load_settings(home).model.api_key.get_secret_value() == secret


def test_a_new_secret_does_not_replace_that_of_an_item_which_moved(home):
    set_settings(home, {"fallback_providers.0.api_key": "old"})
    home.config.write_text(home.config.read_text().replace("\n", "\n  - name: first\n", 1))
    set_settings(home, {"fallback_providers.0.api_key": "new"})
    models = load_settings(home).fallback_providers
    assert [model.api_key.get_secret_value() for model in models] == ["new", "old"]
