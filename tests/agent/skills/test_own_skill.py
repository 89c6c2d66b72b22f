"""The skills that the agent may write, and those that it must leave alone."""

from types import SimpleNamespace

import pytest

from agent.skills.library import Skills
from agent.skills.own_skill import KEPT_VERSIONS, OwnSkill
from profiles.base import files
from profiles.base.errors import HermesError
from profiles.profile import Profile
from tests.agent.skills.samples import put_skill, skill_text


@pytest.fixture
def profile(home):
    return Profile("ada", home)


@pytest.fixture
def ferns(profile):
    skill = OwnSkill(profile, "ferns")
    skill.create("Count the fronds.", 'Say which ferns need water: "all" or some.')
    return skill


def test_versions_roll_back_even_after_a_deletion(profile, ferns):
    assert ferns.patch("fronds", "leaves") == 2
    assert ferns.edit(skill_text("ferns", "New purpose", "Feel the soil.")) == 3
    assert [ferns.roll_back(), ferns.roll_back()] == [2, 1]
    assert Skills(profile).get("ferns").description.endswith('"all" or some.')
    with pytest.raises(HermesError, match="Kept: 1, 2, 3"):
        ferns.roll_back()
    ferns.delete()
    assert Skills(profile).find("ferns") is None
    assert ferns.roll_back() == 3
    assert Skills(profile).get("ferns").message().endswith("Feel the soil.")


def test_old_versions_are_dropped(ferns):
    for number in range(KEPT_VERSIONS + 1):
        ferns.edit(f"Step {number}")
    assert list(ferns.versions()) == list(range(3, KEPT_VERSIONS + 3))


@pytest.mark.parametrize("name", ["ferns", "with-file", "by-hand", "shared", "page-watcher"])
def test_a_persons_skill_stays_byte_identical(home, profile, ferns, name):
    private = profile.skill_folders[0]
    put_skill(private, "ferns", body="Edited by hand.")
    OwnSkill(profile, "with-file").create("Look up the trains.", "Timetables")
    (private / "with-file" / "notes.txt").write_text("mine")
    put_skill(private / "garden", "by-hand", description="x\ncreated_by: agent")
    put_skill(home.skills, "shared")
    before = {path: path.read_bytes() for path in home.root.rglob("*.*") if path.is_file()}
    skill = OwnSkill(profile, name)
    for change in (
        lambda: skill.create("a", "b"),
        lambda: skill.edit("a"),
        lambda: skill.patch("Count", "Skip"),
        lambda: skill.roll_back(1),
        skill.delete,
    ):
        with pytest.raises(HermesError, match="only a person"):
            change()
    assert before == {path: path.read_bytes() for path in home.root.rglob("*.*") if path.is_file()}


def test_a_near_copy_is_offered_as_an_edit(profile, ferns):
    with pytest.raises(HermesError, match='action "edit", name "ferns"'):
        OwnSkill(profile, "watering").create("Look.", "Say which of the ferns need some water")
    with pytest.raises(HermesError, match="nearly the same as ferns"):
        OwnSkill(profile, "other").create("Count fronds!", "Botany")
    assert OwnSkill(profile, "pruning").create("Cut brown fronds.", "Say how to prune ferns.") == 1


@pytest.mark.parametrize(
    ("name", "content", "description"),
    [("../up", "a", "b"), ("x", "a", ""), ("x", "", "b"), ("x", skill_text("y"), "")],
)
def test_an_invalid_skill_is_not_saved(profile, name, content, description):
    with pytest.raises(HermesError):
        OwnSkill(profile, name).create(content, description)
    assert not list(profile.home.root.rglob("*.md"))


def test_a_lock_that_is_never_given_up_is_an_error(profile, ferns, monkeypatch):
    with files.locked(profile.root / "skill-versions", "skill"):
        monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: None))
        with pytest.raises(HermesError, match="holding the skill files"):
            ferns.edit("Feel the soil.")
