"""The handle through which one profile's data, and no other's, is reached."""

from dataclasses import dataclass
from pathlib import Path

from profiles.home import Home

OWNERS_PROFILE = "default"


@dataclass(frozen=True)
class Profile:
    name: str
    home: Home
    # Folders outside the workspace that the operator has opened to this profile.
    allowed_paths: tuple[Path, ...] = ()

    @property
    def root(self) -> Path:
        return self.home.profiles / self.name

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def skill_folders(self) -> tuple[Path, ...]:
        """Its own skills, then the operator's. Tools may read these, and they may not exist."""
        return (self.root / "skills", self.home.skills)
