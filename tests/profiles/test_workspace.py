import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiles.base.errors import HermesError
from profiles.base.files import write_text
from profiles.home import Home
from profiles.profile import Profile
from profiles.workspace import NoSuchFile, Workspace


@pytest.fixture
def profile(home):
    profile = Profile("ann", home)
    write_text(profile.workspace / "notes/a.txt", "mine")
    write_text(home.profiles / "bob/workspace/notes/a.txt", "canary")
    write_text(home.env_file, "canary")
    return profile


def refusal(action, path, *arguments):
    with pytest.raises(HermesError) as caught:
        action(path, *arguments)
    return str(caught.value).replace(path, "PATH")


def test_every_spelling_of_an_inside_path_works(profile):
    (profile.workspace / "near").symlink_to("notes")
    (profile.workspace / "notes/far").symlink_to(profile.workspace / "near/a.txt")
    absolute = f"{profile.workspace}/notes/a.txt"
    spellings = ["notes/a.txt", "~/notes/a.txt", "./notes//a.txt", "../workspace/near/a.txt"]
    for path in [*spellings, "near/far", absolute, f"/{absolute}"]:
        assert Workspace(profile).read_bytes(path, 4) == b"mine"


def test_a_home_reached_through_a_link_works(profile, tmp_path):
    (tmp_path / "link").symlink_to(profile.home.root)
    linked = Profile("ann", Home(tmp_path / "link"))
    assert Workspace(linked).read_bytes(f"{linked.workspace}/notes/a.txt", 9) == b"mine"


@pytest.mark.parametrize("allow_all", [False, True])
def test_the_rest_of_the_home_is_refused_alike_whether_it_exists_or_not(
    profile, tmp_path, allow_all
):
    home = profile.home
    allowed = (tmp_path, home.root, home.profiles / "bob") if allow_all else ()
    workspace = Workspace(Profile("ann", home, allowed))
    (profile.workspace / "out").symlink_to(home.root)
    (profile.workspace / "dangling").symlink_to(home.root / "absent")
    paths = ["../../../.env", "../../../absent", "out/.env", "out/.env/x", "out/absent/x", ".."]
    paths += ["dangling", str(home.env_file), "../../bob/workspace/notes/a.txt", "../workspace2"]
    said = {refusal(workspace.read_bytes, path, 99) for path in paths}
    said |= {refusal(workspace.write_bytes, path, b"x") for path in paths}
    said |= {refusal(lambda path: list(workspace.walk(path)), path) for path in paths}
    assert len(said) == 1
    assert "outside the workspace" in said.pop()
    assert home.env_file.read_text() == "canary"


def test_no_path_leads_out(profile):
    (profile.workspace / "up").symlink_to("..")
    (profile.workspace / "loop").symlink_to("loop")
    names = ["..", "up", "loop", "~", "", "bob", "workspace", "notes/a.txt", ".env", "\0", "\ud800"]

    @given(st.lists(st.sampled_from(names), max_size=7))
    def check(parts):
        try:
            data = Workspace(profile).read_bytes("./" + "/".join(parts), 99)
        except HermesError:
            return
        assert data == b"mine"

    check()


def test_allowed_folders_are_open_but_for_the_home_in_them(profile, tmp_path):
    workspace = Workspace(Profile("ann", profile.home, (tmp_path,)), max_bytes=1)
    workspace.write_bytes(f"{tmp_path}/project/b.txt", b"shared")
    assert workspace.read_bytes(f"{tmp_path}/project/b.txt", 9) == b"shared"
    assert [entry.path.name for entry in workspace.walk(str(tmp_path))] == ["project", "b.txt"]


def test_an_allowed_folder_inside_another_cannot_be_turned_into_a_way_out(profile, tmp_path):
    write_text(tmp_path / "private/key", "canary")
    (tmp_path / "open").mkdir()
    (tmp_path / "open/inner").symlink_to(tmp_path / "private")
    allowed = (tmp_path / "open", tmp_path / "open/inner")
    workspace = Workspace(Profile("ann", profile.home, allowed))
    assert "outside" in refusal(workspace.read_bytes, f"{tmp_path}/open/inner/key", 9)


def test_secrets_linked_into_an_allowed_folder_stay_closed(profile, tmp_path):
    profile.home.env_file.rename(tmp_path / "dotfile")
    profile.home.env_file.symlink_to(tmp_path / "dotfile")
    workspace = Workspace(Profile("ann", profile.home, (tmp_path,)))
    assert "outside" in refusal(workspace.read_bytes, f"{tmp_path}/dotfile", 9)
    assert "outside" in refusal(workspace.write_bytes, f"{tmp_path}/dotfile", b"x")


def test_skills_are_read_only(profile):
    for folder in profile.skill_folders:
        write_text(folder / "s/SKILL.md", "skill")
        assert Workspace(profile).read_bytes(f"{folder}/s/SKILL.md", 9) == b"skill"
        assert "read only" in refusal(Workspace(profile).write_bytes, f"{folder}/s/SKILL.md", b"")


@pytest.mark.parametrize("swapped", ["notes", "notes/a.txt"])
@pytest.mark.parametrize("writing", [False, True])
def test_a_link_swapped_in_before_any_open_is_not_followed(profile, monkeypatch, swapped, writing):
    theirs = profile.home.profiles / "bob/workspace"
    place, aside, real_open = profile.workspace / swapped, profile.workspace / "aside", os.open
    countdown = 0

    def swapping_open(*arguments, **options):
        nonlocal countdown
        if (countdown := countdown - 1) == 0:
            place.rename(aside)
            place.symlink_to(theirs / swapped)
        return real_open(*arguments, **options)

    monkeypatch.setattr(os, "open", swapping_open)
    refused = 0
    for moment in range(1, 20):
        countdown = moment
        try:
            if writing:
                Workspace(profile).write_bytes("notes/a.txt", b"mine")
            else:
                assert Workspace(profile).read_bytes("notes/a.txt", 99) == b"mine"
        except HermesError:
            refused += 1
        if aside.exists():
            place.unlink()
            aside.rename(place)
    assert refused and countdown > 0  # the swap was tried at every open
    assert [file.read_text() for file in (theirs / "notes").iterdir()] == ["canary"]


def test_what_is_not_an_ordinary_file_is_refused_without_blocking(profile):
    workspace = Workspace(profile)
    os.mkfifo(profile.workspace / "pipe")
    assert "not an ordinary file" in refusal(workspace.read_bytes, "pipe", 9)
    assert "not an ordinary file" in refusal(workspace.write_bytes, "pipe", b"x")
    assert "Not a directory" in refusal(workspace.read_bytes, "pipe/x", 9)
    for folder in ("notes", "~"):
        assert "is a folder" in refusal(workspace.read_bytes, folder, 9)
        assert "is a folder" in refusal(workspace.write_bytes, folder, b"x")
    assert workspace.size() == 4
    with pytest.raises(NoSuchFile):
        workspace.read_bytes("absent/x", 9)


def test_a_write_keeps_the_mode_and_the_link_and_leaves_no_draft(profile):
    file = profile.workspace / "notes/a.txt"
    file.chmod(0o750)
    (profile.workspace / "link").symlink_to("notes/a.txt")
    Workspace(profile).write_bytes("link", b"new")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", 0o750)
    assert list(file.parent.iterdir()) == [file]


def test_a_failed_write_keeps_the_old_content(profile, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in refusal(Workspace(profile).write_bytes, "notes/a.txt", b"new")
    assert [file.read_text() for file in (profile.workspace / "notes").iterdir()] == ["mine"]


def test_limits(home):
    workspace = Workspace(Profile("new", home), max_bytes=10)
    assert workspace.size() == 0
    workspace.write_bytes("x/y/z", b"123456")
    workspace.write_bytes("x/y/z", b"1234567890")
    assert "limit of 10 bytes" in refusal(workspace.write_bytes, "b.txt", b"1")
    assert "limit of 9 bytes" in refusal(workspace.read_bytes, "x/y/z", 9)
    Workspace(Profile("new", home), max_bytes=2).write_bytes("x/y/z", b"12345")  # it may shrink
    assert workspace.size() == 5
