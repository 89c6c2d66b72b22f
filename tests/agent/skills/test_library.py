"""Reading skills as people publish and save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.skills import document
from agent.skills.library import Skills
from agent.skills.prompt import index
from profiles.base.errors import HermesError
from profiles.profile import Profile
from tests.agent.skills.samples import put_skill, skill_text


@pytest.fixture
def skills(home):
    return Skills(Profile("ada", home))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: asked, or: not", "Use when: asked, or: not"),
        (">-\n  Two\n\n  lines: here", "Two lines: here"),
        ("|\n  Two\n  lines", "Two lines"),
        ("\n  Starts below\n  and runs on", "Starts below and runs on"),
        ('"Say \\"hi\\": twice" # note', 'Say "hi": twice'),
        ("'It''s fine'", "It's fine"),
        ('"Quoted" words, then more', '"Quoted" words, then more'),
        ("[beta] C# and #tags", "[beta] C# and #tags"),
    ],
)
def test_descriptions_as_they_are_published(written, meant):
    text = skill_text("ferns", f"{written}\nmetadata:\n  name: other\n  odd: [unclosed")
    assert document.parse(text, "x") == document.Document("ferns", meant, "Count the fronds.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(home, skills, encoding):
    folder = put_skill(home.skills / "garden", "ferns")
    text = skill_text("Fern Care", "Café", "Run ${HERMES_SKILL_DIR}/go\n---\nthen stop")
    (folder / "SKILL.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    skill = skills.get("fern_care")
    assert (skill.description, skills.get("garden/ferns")) == ("Café", skill)
    assert skill.message().endswith(f"Run {folder}/go\n---\nthen stop")


@given(st.text(alphabet="\"'|>:-#&*![{\\ \t\nax2", max_size=20))
def test_any_description_is_read_or_refused_clearly(description):
    try:
        assert "\n" not in document.parse(skill_text("x", description), "x").description
    except HermesError as error:
        assert str(error).startswith("It has no")


def test_a_broken_skill_is_skipped_and_logged_once_until_fixed(home, skills, caplog):
    (put_skill(home.skills, "ferns") / "SKILL.md").write_text("No front matter")
    assert len(skills.all()) == 3
    with pytest.raises(HermesError, match=r"ferns is broken.*front matter"):
        skills.get("ferns")
    assert len(caplog.records) == 1
    put_skill(home.skills, "ferns")
    assert skills.get("ferns").scope == "shared"


def test_the_nearest_scope_wins_and_hidden_folders_do_not_count(home, skills):
    put_skill(home.skills / ".archive", "old")
    put_skill(home.skills, "page-watcher")
    assert skills.get("page-watcher").scope == "shared"
    put_skill(home.profiles / "ada" / "skills", "page-watcher")
    assert [skill.scope for skill in skills.all()] == ["private", "shipped", "shipped"]
    with pytest.raises(HermesError, match="Did you mean page-watcher"):
        skills.get("page-wacher")


def test_the_index_stays_small_and_the_rest_is_found(home, skills):
    assert len(index(skills.all()).encode()) < 500
    for number in range(200):
        put_skill(home.skills, f"skill-number-{number}", description="天気を調べる " * 99)
    put_skill(home.skills, "zz", description="Convert invoices to spreadsheets.")
    assert len(index(skills.all()).encode()) <= 3500
    assert skills.search("an invoice")[0].name == "zz"
    assert len(skills.search("天気")) == 200
