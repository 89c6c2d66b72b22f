import sys
import tomllib
from pathlib import Path

import pytest

from tests.commands import HERMES, hermes, hermes_process


async def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    assert (await hermes("--version")).out == f"{project['project']['version']}\n"


@pytest.mark.parametrize("flag", ["--help", "--version"])
async def test_help_and_version_load_nothing_heavy(flag):
    ran = await hermes_process("-X", "importtime", HERMES, flag, command=sys.executable)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}
    assert (ran.code, "cyclopts" in loaded) == (0, True)
    assert not loaded & {"agent", "gateway", "adapters", "pydantic", "markdown_it", "aiosqlite"}
