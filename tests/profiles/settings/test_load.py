from pathlib import Path
from typing import Any, Literal

import pytest

from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.fields import Section
from profiles.settings.load import load_section, load_settings
from profiles.settings.schema import Settings

SECRET = "sk-canary-0123456789"


def load(home, config="", env=""):
    home.config.write_text(config)
    home.env_file.write_text(env)
    return load_settings(home)


def refusal(home, config="", env=""):
    with pytest.raises(HermesError) as caught:
        load(home, config, env)
    assert SECRET not in str(caught.value)
    return str(caught.value)


def test_a_missing_home_gives_the_defaults_and_is_not_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("HERMES_MODEL=another-projects")
    assert load_settings(Home(tmp_path / "absent")) == Settings()
    assert not (tmp_path / "absent").exists()


def test_the_environment_beats_the_env_file_which_beats_the_config(home, monkeypatch):
    monkeypatch.setenv("HERMES_LIMITS_ITERATIONS", "1")
    monkeypatch.setenv("HERMES_LIMITS_CONVERSATIONS", "")
    limits = load(
        home,
        "limits: {iterations: 3, conversations: 3, messages_per_minute: 3}",
        "HERMES_LIMITS_ITERATIONS=2\nHERMES_LIMITS_CONVERSATIONS=2\nHERMES_LIMITS_MESSAGES_PER_MINUTE=",
    ).limits
    assert (limits.iterations, limits.conversations, limits.messages_per_minute) == (1, 2, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(home, encoding):
    env = """
export HERMES_BASE_URL = "http://localhost:1/v1/"  # mine
HERMES_OWNERS=Telegram:1 , slack:U1,
DISCORD_ALLOWED_USERS=["1", 2]
"""
    config = """---
model: llama3:8b
discord:
telegram:
  allowed_users: [0123, 7]
  home_channel: -100123
  channels:
    -100123: {answer_all: on, prompt: no}
slack:
  channels:
    1700000000.000100: &quiet {answer_all: off, prompt: Café}
    C1: {<<: *quiet, answer_all: yes}
boundaries:
  allowed_file_paths: ~/notes , /srv
"""
    home.env_file.write_text(env, encoding, newline="\r\n")
    home.config.write_text(config, encoding, newline="\r\n")
    settings = load_settings(home)
    assert (settings.model.name, settings.model.base_url) == ("llama3:8b", "http://localhost:1/v1")
    assert settings.owners == ("telegram:1", "slack:U1")
    assert settings.discord.allowed_users == ("1", "2")
    assert settings.telegram.allowed_users == ("0123", "7")
    assert settings.telegram.home_channel == "-100123"
    assert settings.telegram.channels["-100123"].prompt == "no"
    assert not settings.slack.channels["1700000000.000100"].answer_all
    assert settings.slack.channels["C1"].answer_all
    assert settings.slack.channels["C1"].prompt == "Café"
    assert settings.boundaries.allowed_file_paths == (Path.home() / "notes", Path("/srv"))


def test_no_break_spaces_from_a_web_page_indent(home):
    assert load(home, "model:\n\xa0\xa0name:\xa0a\xa0b\n  timeout: 5").model.name == "a\xa0b"


def test_references(home, monkeypatch):
    monkeypatch.setenv("PORT", "81")
    settings = load(
        home,
        "model:\n  base_url: http://${HOST}/${VERSION:-v1}\n  name: $${kept}",
        "HOST=local:${PORT}\nHERMES_API_KEY='a${b}'\nOTHER_API_KEY=unused",
    )
    assert settings.model.base_url == "http://local:81/v1"
    assert settings.model.name == "${kept}"
    assert settings.model.api_key.get_secret_value() == "a${b}"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("\nmodle: x", "line 2: modle is not a setting. Did you mean model?"),
        (f"model:\n  apikey: {SECRET}", "line 2: model.apikey is not a setting. Did you mean api_"),
        ("telegram:\nbot_token: x", "Did you mean telegram.bot_token?"),
        (f"model:\n  base_url: http://a:{SECRET}/v1", "line 2: model.base_url: its host or port"),
        ("telegram:\n  home_channel: telegram:1", "line 2: telegram.home_channel: write `chat`"),
        ("slack:\n  channels:\n    slack:C1: {}", "without the platform's name"),
        ("model: a\nmodel: b", "line 2: model is already set on line 1"),
        (f"limits:\n\n  iterations: {SECRET}", "line 3: limits.iterations: it should be a valid"),
        ("telegram:\n  allowed_users:\n  - 1\n  - ann", "line 4: telegram.allowed_users.1: use"),
        ("model:\n  api_key: ${ABSENT}", "line 2: model.api_key: ${ABSENT} is not set"),
        (f"model:\n  api_key: ${{{SECRET}", "line 2: model.api_key: write a reference"),
        (f"model:\n  name: a\n api_key: {SECRET}", "line 3: this is not valid YAML"),
        (f'model:\n  api_key: "{SECRET}\n\n\n', "line 2: this is not valid YAML"),
        (f"model:\n  api_key: *{SECRET}", "line 2: this is not valid YAML"),
        (f"model:\n  api_key:{SECRET}", "line 1: model: it should hold indented"),
        (f"model: {{api_key:{SECRET}}}", "line 1: this is not a setting"),
        ("model:\n\tname: a", "line 2: indent with spaces"),
        ("model: “a”", "line 1: model: use straight quotes"),
        ("model: a\n---\nowners: b", "line 3: a second document"),
        ("```yaml\nmodel: a\n```", "line 1: remove the ``` lines"),
        ("- model", "line 1: write `key: value`"),
        ("model: a\n\0", "line 2: this is not valid YAML"),
        ("owners: &a [*a]", "an alias contains itself"),
        ("model: &a {<<: *a}", "an alias contains itself"),
        ("fallback_providers:\n- nmae: a", "line 2: fallback_providers.0.nmae is not a setting"),
    ],
)
def test_a_fault_in_the_config_is_named_with_its_line(home, config, expected):
    message = refusal(home, config)
    assert expected in message
    assert str(home.config) in message


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (f"# a\n\nTELEGRAM_TOKEN={SECRET}", "line 3: TELEGRAM_TOKEN is not a setting"),
        (f"HERMS_API_KEY={SECRET}", "Did you mean HERMES_API_KEY?"),
        (SECRET, "line 1: write NAME=value"),
        (f"{SECRET}==\n{SECRET}==", "line 2: this is not a setting"),
        (f'HERMES_API_KEY="{SECRET}', "line 1: write NAME=value"),
        ("HERMES_MODEL=a\nHERMES_MODEL=b", "line 2: this name is already set"),
        (f"\nHERMES_BASE_URL={SECRET}", "line 2 (HERMES_BASE_URL): model.base_url: write a full"),
        ("HERMES_MODEL=${A}\nA=${HERMES_MODEL}", "refers to itself"),
        (f"SLACK_BOT_TOKEN={SECRET}", "line 1 (SLACK_BOT_TOKEN): slack: Slack needs both"),
    ],
)
def test_a_fault_in_the_env_file_is_named_with_its_line(home, env, expected):
    message = refusal(home, env=env)
    assert expected in message
    assert str(home.env_file) in message


@pytest.mark.parametrize("name", ["config.yaml", ".env"])
def test_a_link_to_a_missing_file_does_not_give_the_defaults(home, tmp_path, name):
    (home.root / name).symlink_to(target := tmp_path / "dotfile")
    with pytest.raises(HermesError, match="link to a file that is missing"):
        load_settings(home)
    target.touch()
    assert load_settings(home) == Settings()


def test_a_misnamed_config_is_not_passed_over(home):
    (home.root / "config.yml").write_text("approvals: {deny: git push}")
    assert "config.yml is never read" in refusal(home)


def test_every_problem_is_reported_at_once(home):
    message = refusal(home, "modle: a\nlimits: {iterations: 0}", "HERMES_OWNER=x")
    assert len(message.splitlines()) == 4


@pytest.mark.parametrize("name", ["HERMES_MODLE", "TELGRAM_BOT_TOKEN", "HERMES_OWNER"])
def test_a_near_miss_in_the_environment_is_refused(home, monkeypatch, name):
    monkeypatch.setenv(name, SECRET)
    assert f"{name} is not a setting. Did you mean" in refusal(home)


def test_other_programs_variables_are_left_alone(home, monkeypatch):
    others = "SLACK_API_TOKEN SLACK_WEBHOOK_URL TELEGRAM_BOT_TOKEN_2 HERMES_PORT DISCORD_TOKEN"
    for name in others.split():
        monkeypatch.setenv(name, "x")
    assert load(home) == Settings()


class Own(Section):
    mode: Literal["off", "smart"] = "smart"
    note: str = ""
    extra: dict[str, Any] = {}  # noqa: RUF012


def test_a_section_of_its_own_expands_nothing(tmp_path):
    path = tmp_path / "config.yaml"
    assert load_section(path, Own) == Own()
    path.write_text("mode: Off\nnote: ${HOME}\nextra: {a: [1, true, '2']}")
    assert load_section(path, Own) == Own(mode="off", note="${HOME}", extra={"a": [1, True, "2"]})
    path.write_text("\nmode: smrt")
    with pytest.raises(HermesError, match=r"line 2: mode: .* Did you mean smart"):
        load_section(path, Own)


def test_a_model_without_a_key_takes_its_providers(home):
    config = """
model: {name: a, provider: openrouter}
fallback_providers:
- {name: b, provider: openrouter, api_key: its-own}
- {name: c, provider: openrouter}
- {name: d, base_url: "http://localhost:1"}
"""
    settings = load(home, config, f"OPENROUTER_API_KEY={SECRET}")
    keys = [model.api_key for model in (settings.model, *settings.fallback_providers)]
    assert [key and key.get_secret_value() for key in keys] == [SECRET, "its-own", SECRET, None]
