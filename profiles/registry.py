"""The registry of profiles, each of which is created on first use."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profiles.base.errors import HermesError
from profiles.base.files import make_folder
from profiles.home import Home
from profiles.paths import with_open_folder
from profiles.profile import OWNERS_PROFILE, Profile
from profiles.settings.load import load_section
from profiles.settings.profile import ProfileSettings
from profiles.settings.sections import Boundaries


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name))


def check_name(name: str) -> str:
    if not is_name(name):
        raise HermesError(
            f"{name!r} cannot name a profile. Use up to 64 lower-case letters, digits, - and _."
        )
    return name


class Profiles:
    """The opener of profiles, which gives each its settings and its allowed folders."""

    def __init__(self, home: Home, boundaries: Boundaries, plugin_skills: Sequence[Path]) -> None:
        self._home, self._boundaries = home, boundaries
        self.plugin_skills = tuple(plugin_skills)

    async def open(self, name: str, folder: str = "") -> Profile:
        """The profile with its settings as they are on disk now, and an editor's `folder` open."""
        return await asyncio.to_thread(self._open, check_name(name), folder)

    def _open(self, name: str, folder: str) -> Profile:
        paths = self._boundaries.profile_file_paths.get(name, ())
        if name == OWNERS_PROFILE:
            paths += self._boundaries.allowed_file_paths
        profile = Profile(name, self._home, paths, plugin_skills=self.plugin_skills)
        make_folder(profile.workspace)
        profile = with_open_folder(profile, Path(folder)) if folder else profile
        return replace(profile, settings=load_section(profile.config, ProfileSettings))
