"""A small disk that may be filled: a tmpfs that only one program and its children can see."""

import os
import shutil
import subprocess

_MOUNT = 'mount -t tmpfs -o "size=$1m" small "$0" && shift && exec "$@"'


def with_small_disk(folder, megabytes, command):
    """The command line that runs `command` with such a disk at `folder`."""
    as_root = [] if os.getuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--mount", "--propagation", "private"]
    return [*unshare, "sh", "-c", _MOUNT, str(folder), str(megabytes), *map(str, command)]


def can_mount(folder):
    if not shutil.which("unshare"):
        return False
    return not subprocess.run(with_small_disk(folder, 1, ["true"]), capture_output=True).returncode
