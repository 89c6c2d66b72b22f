"""The examples in the docs, as they stand there."""

import asyncio
import re
from pathlib import Path

import pytest

from profiles.settings.load import load_settings

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text())


@pytest.mark.parametrize("page", ["python.md", "plugins.md"])
async def test_the_examples_run(page, home, model_variables, capsys):
    for code in blocks(page, "python"):
        if file := re.match(r"# (plugins/\S+)", code):
            home.plugins.mkdir()
            (home.root / file[1]).write_text(code)
        else:
            await asyncio.to_thread(exec, compile(code, page, "exec"), {"__name__": "example"})
    if page == "python.md":
        printed = capsys.readouterr().out
        assert re.search("(?s)Peru.*Chile.*Ann.*To ann: You said.*To eve: .*pairing code", printed)
    for config in blocks(page, "yaml"):
        home.config.write_text(config)
        assert load_settings(home).extensions.model_fields_set
