import pkgutil
import re
from pathlib import Path

from tests import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


async def test_the_reference_is_what_the_code_says(home):
    remedy = "Run `uv run python -m tests.reference`."
    written = await reference.page(home)
    assert reference.PAGE.read_text() == written, remedy
    assert not re.findall(r"^\| `.*\|  \|$", written.partition("## Settings")[2], re.MULTILINE)


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme]


def test_every_source_file_that_is_named_exists():
    named = re.compile(r"`((?:hermes|gateway|adapters|cron|agent|profiles|tests)/[\w/]+\.py)`")
    paths = {path for page in PAGES for path in named.findall(page.read_text())}
    assert not [path for path in paths if not (ROOT / path).exists()]


def test_the_steps_of_a_message_are_real_functions():
    text = (ROOT / "docs/architecture.md").read_text()
    steps = re.findall(r"(?m)^\| \d+ \| `([\w.]+)` \| `([\w/]+)\.py` ", text)
    assert len(steps) >= 10
    for name, path in steps:
        assert callable(pkgutil.resolve_name(f"{path.replace('/', '.')}:{name}"))
