"""A check of whether a command would change a folder outside the workspace, which has no versions.

This is a guess from its words, and decides only whether a person is asked. A command that is not
asked about finds those folders read-only.
"""

import re
from pathlib import Path

from profiles.base.files import lies_in
from profiles.paths import PathPolicy
from profiles.profile import Profile

READ_ONLY = (
    "\n[With untrusted text in view, only the workspace could be written to. To have the person "
    "asked, give the other folder's full path in a command that plainly changes it.]"
)
_READER = re.compile(
    r"(cat|cd|cut|diff|du|echo|file|grep|head|jq|ls|nl|pwd|rg|sort|stat|tail|tr|tree|wc|which"
    r"|sed -n|git (status|diff|log|show|blame|grep|ls-files)"
    r"|find(?!.* -(delete|exec))|curl(?!.* (-\w*[oO]|--output)))( [^>]*)?"
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\d?>(&\d| ?/dev/null)""")


def at_risk(profile: Profile, command: str) -> Path | None:
    """The folder that it starts in or names, unless it seems only to read. Blocks."""
    steps = re.split(r"&&|[;|\n]", _QUOTED.sub("", command))
    if all(_READER.fullmatch(step.strip()) for step in steps if step.strip()):
        return None
    path_policy = PathPolicy(profile)
    named = [real for name, real in path_policy.aliases.items() if str(name) in command]
    named += [real for real in path_policy.aliases.values() if str(real) in command]
    for folder in (*filter(None, [profile.open_folder]), *named):
        if not (lies_in(folder, path_policy.workspace) or path_policy.is_read_only(folder)):
            return folder
    return None
