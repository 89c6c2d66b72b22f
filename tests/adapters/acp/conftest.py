import pytest


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "main.py").write_text("print('helo')\n")
    return folder.resolve()


@pytest.fixture
def acp():
    """The SDK takes seconds to import, which every worker would pay as it collected the tests."""
    import acp

    return acp


@pytest.fixture
async def editor(home):
    from tests.adapters.acp.editor import editor_on

    async with editor_on(home) as connected:
        yield connected
