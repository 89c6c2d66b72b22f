"""`systemctl` and `sudo` are scripts here, which note what they are asked."""

import os
import re
import shutil
import subprocess

import pytest

from hermes.ops import systemd
from profiles.home import Home
from tests.bot import write_settings
from tests.commands import HERMES, hermes


@pytest.fixture
def machine(tmp_path, monkeypatch):
    (folder := tmp_path / "machine").mkdir()
    for name, script in {"systemctl": f'echo "$@" >> {folder}/asked', "sudo": 'exec "$@"'}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setattr(systemd, "UNITS", folder)
    monkeypatch.setattr(systemd, "RUNNING_SYSTEMD", folder)
    return folder


pytestmark = pytest.mark.sqlite  # a service would lack the variable that names PostgreSQL


async def test_install_again_and_uninstall(machine, home, model, telegram):
    write_settings(home, model, telegram)
    assert (await hermes("gateway", "install")).code == 0
    write_settings(home, model, telegram, boundaries={"allowed_file_paths": ["/srv/notes"]})
    assert (await hermes("gateway", "install")).code == 0
    unit = (machine / "hermes.service").read_text()
    assert unit == (await hermes("gateway", "install", "--print")).out
    assert f'ExecStart="{HERMES}" gateway run\n' in unit
    assert f'ReadWritePaths="{home.root}"\nReadWritePaths="-/srv/notes"\n' in unit
    assert telegram.settings()["bot_token"] not in unit
    assert (await hermes("gateway", "uninstall")).code == 0
    assert not (machine / "hermes.service").exists()
    once = ["daemon-reload", "enable hermes.service", "start hermes.service"]
    assert (machine / "asked").read_text().splitlines() == [
        *(*once, "stop hermes.service", *once),
        *("disable --now hermes.service", "daemon-reload"),
    ]


async def test_another_programs_unit_is_left_alone(machine, home, model):
    write_settings(home, model)
    (machine / "hermes.service").write_text("[Service]\nExecStart=/bin/true\n")
    for verb in ("install", "uninstall"):
        assert "Give another --name" in (await hermes("gateway", verb)).err
    assert (machine / "hermes.service").read_text() == "[Service]\nExecStart=/bin/true\n"
    assert not (machine / "asked").exists()
    assert (await hermes("gateway", "install", "--name", "second")).code == 0


async def test_a_service_that_could_not_run_is_not_installed(machine, home, model, monkeypatch):
    async def refusal(*flags):
        ran = await hermes("gateway", "install", *flags)
        assert ran.code == 1
        assert not list(machine.glob("*.service"))
        return ran.err

    assert "Run `hermes setup` first" in await refusal()
    write_settings(home, model)
    assert "cannot name a service" in await refusal("--name", "../passwd")
    with home.lock():
        assert "Stop it first" in await refusal()
    with monkeypatch.context() as patch:
        patch.setenv("TELEGRAM_BOT_TOKEN", "1:only-in-this-shell")
        assert "variables change settings (telegram)" in await refusal()
    monkeypatch.setattr(systemd, "RUNNING_SYSTEMD", machine / "absent")
    assert "does not run systemd" in await refusal()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
async def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path, model, monkeypatch):
    (home := Home(tmp_path / 'my "home" is 100% $mine')).create()
    monkeypatch.setenv("HERMES_HOME", str(home.root))
    write_settings(home, model)
    unit = (await hermes("gateway", "install", "--print")).out
    # Root as the user would count against it.
    (path := tmp_path / "hermes.service").write_text(re.sub("User=.*", "User=hermes", unit))
    verified = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert verified.returncode == 0
    assert "hermes.service" not in verified.stdout + verified.stderr
    rating = ["systemd-analyze", "security", "--offline=yes", "--threshold=35", path]
    assert subprocess.run(rating, capture_output=True).returncode == 0
