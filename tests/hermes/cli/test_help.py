import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.commands import HERMES, hermes, hermes_process


async def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    assert (await hermes("--version")).out == f"{project['project']['version']}\n"


@pytest.mark.parametrize(("flag", "expected"), [("--help", "  doctor  "), ("--version", ".")])
async def test_help_and_version_load_nothing_heavy(flag, expected):
    ran = await hermes_process("-X", "importtime", HERMES, flag, command=sys.executable)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}
    assert (ran.code, expected in ran.out, "hermes" in loaded) == (0, True, True)
    assert not loaded & {"agent", "gateway", "adapters", "pydantic", "cyclopts", "rich", "asyncio"}


async def test_bash_completes_commands_and_flags(tmp_path):
    (script := tmp_path / "hermes.bash").write_text((await hermes("completion", "bash")).out)

    def completed(*words):
        typed = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
        line = f"COMP_LINE='{' '.join(words)}'; COMP_POINT=${{#COMP_LINE}}"
        program = f'. {script}; {typed}; {line}; _hermes; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", program], text=True).split()

    assert completed("hermes", "doc") == ["doctor"]
    assert completed("hermes", "gateway", "ins") == ["install"]
    assert completed("hermes", "setup", "--tel") == ["--telegram-token"]


async def test_zshs_script_registers_the_function_that_it_defines():
    script = (await hermes("completion", "zsh")).out
    compdef, function, command = script.splitlines()[-1].split()
    assert (compdef, command) == ("compdef", "hermes")
    assert f"\n{function}() {{\n" in script
