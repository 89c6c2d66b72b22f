import sys

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail

from profiles.base.errors import HermesError
from profiles.secrets.sources import CommandSource
from profiles.settings.load import load_settings


def api_key(home, written=None):
    if written:
        home.config.write_text(f"model:\n  api_key: {written}\n")
    return load_settings(home).model.api_key.get_secret_value()


def test_a_file_by_reference_or_by_variable(home, monkeypatch):
    (home.root / "key").write_bytes(b"from-a-file\r\n")
    assert api_key(home, "${file:key}") == "from-a-file"
    monkeypatch.setenv("HERMES_API_KEY_FILE", str(home.root / "key"))
    assert api_key(home, "weaker") == "from-a-file"
    (home.root / "key").unlink()
    with pytest.raises(HermesError, match="HERMES_API_KEY_FILE names is missing"):
        api_key(home)


def test_a_credentials_folder_lies_between_the_two_files(home, tmp_path, monkeypatch):
    (tmp_path / "hermes_api_key").write_text("a${credential}\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert api_key(home, "weaker") == "a${credential}"
    home.env_file.write_text("HERMES_API_KEY=stronger")
    assert api_key(home) == "stronger"


def test_the_keyring(home, monkeypatch):
    class OneSecret(KeyringBackend):
        priority = 0
        set_password = None

        def get_password(self, service, username):
            return {("hermes", "model"): "from-the-keyring"}.get((service, username))

    monkeypatch.setattr(keyring.core, "_keyring_backend", OneSecret())
    assert api_key(home, "${keyring:hermes/model}") == "from-the-keyring"
    with pytest.raises(HermesError, match=r"line 2: .* is missing or empty"):
        api_key(home, "${keyring:hermes/other}")
    monkeypatch.setattr(keyring.core, "_keyring_backend", fail.Keyring())
    with pytest.raises(HermesError, match="keyring cannot be used"):
        api_key(home)
    monkeypatch.setitem(sys.modules, "keyring", None)
    with pytest.raises(HermesError, match=r"hermes-gateway\[keyring\]"):
        api_key(home)


def test_a_command_gives_its_first_line_and_no_shell_reads_it(home):
    assert api_key(home, r"${command:printf '%s\nnotes' $HOME*}") == "$HOME*"


def test_a_command_runs_once_however_often_it_is_named(home):
    command = f"${{command:mktemp -p {home.root} run.XXXX}}"
    home.env_file.write_text(f"HERMES_API_KEY={command}\nTELEGRAM_BOT_TOKEN={command}")
    load_settings(home)
    assert len(list(home.root.glob("run.*"))) == 1


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sh -c 'echo canary; echo canary >&2; exit 3'", "sh failed with status 3"),
        ("no-such-program canary", "cannot run no-such-program"),
        ("echo canary | cat", "no shell reads it"),
        ("echo 'canary", "unclosed quote"),
    ],
)
def test_a_command_that_fails_is_named_without_its_output(command, expected):
    with pytest.raises(HermesError, match=expected) as caught:
        CommandSource().get(command)
    assert "canary" not in str(caught.value)


def test_a_command_has_a_deadline():
    with pytest.raises(HermesError, match="gave no answer"):
        CommandSource(seconds=0.01).get("sh -c 'sleep 600 & wait'")
