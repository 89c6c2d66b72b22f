"""`pip install` in a profile's own environment, from an index on loopback."""

import io
import zipfile
from pathlib import Path

import pytest

from profiles.lifecycle import folders
from profiles.versions.scan import is_scanned
from tests.agent.media.samples import picture
from tests.agent.sandbox.shells import Shell, require
from tests.bot import OWNER
from tests.standins.model import Call
from tests.standins.site import Site

pytestmark = pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="needs python3")

PACKAGE = {
    "tiny.py": f"def main():\n    print('drawn')\nCHART = {picture()!r}\n",
    "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
    "tiny-1.dist-info/RECORD": "",
}
SLOW = pytest.mark.slow


@pytest.fixture
async def index():
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, text in PACKAGE.items():
            archive.writestr(name, text)
    async with Site() as site:
        site.serve("/tiny-1-py3-none-any.whl", wheel.getvalue(), "application/zip")
        site.serve("/simple/tiny/", '<a href="/tiny-1-py3-none-any.whl">tiny</a>', "text/html")
        yield f"http://allowed.test:{site.url.rpartition(':')[2]}/simple"


@pytest.mark.parametrize(
    ("kind", "pip", "system_has_pip"),
    [
        ("bubblewrap", "pip", True),
        pytest.param("landlock", "python3 -m pip", True, marks=SLOW),
        pytest.param("bubblewrap", "python -m pip", False, marks=SLOW),
        pytest.param("landlock", "pip3", False, marks=SLOW),
    ],
)
async def test_pip_install_just_works(kind, pip, system_has_pip, home, index):
    shell = Shell(await require(kind), home)
    assert (await shell("python -c 'print(1)'", read_only=True)).output == "1\n"
    assert not list(shell.workspace.iterdir())
    if not system_has_pip:  # an environment that does not see the system's packages
        await shell("python3 -m venv --without-pip .local/venv")

    installed = await shell(f"{pip} install -q --trusted-host allowed.test -i $1 tiny", index)

    assert (installed.exit_code, installed.output) == (0, "")
    used = await shell("tiny && python3 -c 'import tiny; tiny.main()'", read_only=True)
    assert used.output == "drawn\ndrawn\n"
    assert (await Shell(kind, home, "bob")("python3 -c 'import tiny'")).exit_code == 1
    files = [str(p.relative_to(shell.workspace)) for p in shell.workspace.rglob("*") if p.is_file()]
    assert files
    assert not any(map(is_scanned, files))
    assert not list(folders.each_file(shell.profile.root))


async def test_make_a_chart_of_this_ends_in_a_picture(idle_bot, model, telegram, index):
    await require("auto")
    bot = await idle_bot.start(boundaries={"allowed_networks": "127.0.0.1"})
    index = index.replace("allowed.test", "127.0.0.1")
    draw = "import tiny; open('chart.png', 'wb').write(tiny.CHART)"
    model.answers(
        Call("terminal", command=f"pip install -q -i {index} tiny"),
        Call("terminal", command=f'python3 -c "{draw}"'),
        Call("send_file", path="chart.png"),
        "Here is the chart.",
    )

    answer = await bot.ask(OWNER, "Make a chart of this: Jan 3, Feb 5, Mar 4")

    assert "Here is the chart." in answer
    assert [data for each in telegram.shown.values() for data in each.files.values()] == [picture()]
