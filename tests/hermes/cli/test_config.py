import io
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from hermes.cli import main
from profiles.settings.keys import keys_of
from profiles.settings.load import load_settings
from profiles.settings.schema import Settings

SECRET = "sk-canary-0123456789"
EXAMPLE = Path(__file__).parents[3] / ".env.example"

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")


@pytest.fixture
def config(monkeypatch, capsys):
    """Run `hermes config ...`, and return what it printed or its failure."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hermes", "config", *shlex.split(line)])
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                return f"failed: {stop.code}"
        return capsys.readouterr().out

    return run


def test_set_then_get(config):
    config("set HERMES_MODEL small telegram.home_channel -100123:7 owners 'slack:U1, slack:U2'")
    assert config("get model.name") == "small\n"
    assert config("get TELEGRAM_HOME_CHANNEL") == "-100123:7\n"
    assert config("get owners") == "slack:U1,slack:U2\n"
    assert "limits.iterations = 90\n" in config("get")
    assert json.loads(config("get limits --json"))["iterations"] == 90
    assert "failed: The model small has no address" in config("check")
    config("set model.provider ollama")
    assert "Model: small" in config("check")


def test_secrets_are_masked(config, home, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{SECRET}\n"))
    shown = config("set model.api_key - model.base_url http://me:pw1@localhost/v1")
    assert load_settings(home).model.api_key.get_secret_value() == SECRET
    shown += config("get") + config("get --json") + config("get HERMES_API_KEY")
    assert SECRET not in shown
    assert "pw1" not in shown
    assert "model.api_key = ****" in shown


def test_boundaries(config, home):
    config(
        "set --boundaries --allowed-file-paths '~/projects,/srv/my data' "
        "--allowed-domains '*.github.com,*.arxiv.org' --forbidden-operations delete,format,sudo "
        "--require-confirmation-for email,webhook,payment"
    )
    boundaries = load_settings(home).boundaries
    assert boundaries.allowed_file_paths == (Path.home() / "projects", Path("/srv/my data"))
    assert boundaries.allowed_domains == ("*.github.com", "*.arxiv.org")
    assert boundaries.forbidden_operations == ("delete", "format", "sudo")
    assert boundaries.require_confirmation_for == ("email", "webhook", "payment")
    config("set --boundaries --allowed-domains ''")
    assert load_settings(home).boundaries.allowed_domains == ()


@pytest.mark.parametrize("line", ["set", "set model.name", "set --boundaries"])
def test_an_incomplete_set_says_how_to_write_it(config, line):
    assert config(line).startswith("failed: Write `hermes config set KEY VALUE`")


def test_check_fails_with_the_line(config, home):
    home.config.write_text("\nmodle: a")
    assert re.search("(?s)^failed: .*line 2: modle", config("check"))


def test_the_reference_describes_every_key(config):
    entries = json.loads(config("list --json"))
    assert {entry["variable"] for entry in entries} >= set(keys_of(Settings))
    assert [entry["key"] for entry in entries if not entry["description"]] == []
    assert "HERMES_LIMITS_ITERATIONS  (default: 90)\n    Model calls" in config("list limits")


def test_the_example_loads_as_it_is_and_with_every_line_switched_on(home):
    home.env_file.write_text(EXAMPLE.read_text())
    assert load_settings(home) == Settings()
    home.env_file.write_text(re.sub(r"(?m)^# (?=[A-Z_]+=)", "", EXAMPLE.read_text()))
    assert load_settings(home).owners
