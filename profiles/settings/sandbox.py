"""Settings of the shell's sandbox."""

from typing import Literal

from pydantic import PositiveInt

from profiles.settings.fields import Section


class SandboxSettings(Section):
    kind: Literal["auto", "bubblewrap", "landlock"] = "auto"
    """What confines the shell. `auto` tries bubblewrap, then Landlock."""
    off_for_owner: bool = False
    """Run the owner's commands in the `default` profile with no sandbox. Never anyone else's."""
    max_seconds: PositiveInt = 600
    """The longest that one command may run."""
    max_memory_mb: PositiveInt = 2048
    """Memory of one command, with all its processes."""
    max_processes: PositiveInt = 256
    """Processes and threads of one command."""
    max_workspace_mb: PositiveInt = 1024
    """The size of one profile's workspace."""
