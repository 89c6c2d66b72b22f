"""The message from the gateway to a launcher."""

import marshal
import sys
from types import SimpleNamespace


class LaunchSpec(SimpleNamespace):
    """Everything that a launcher needs to confine and run one command."""

    kind: str
    bubblewrap: str  # the program's path, if it is installed
    argv: list[str]
    environment: dict[str, str]
    workspace: str
    folder: str  # where the command starts
    scratch: str  # the command's temporary folder, which the launcher makes and removes
    readable: list[str]
    writable: list[str]
    hidden: list[str]  # the home, but for those of the paths above that lie inside it
    links: dict[str, str]  # other names for those paths
    network: bool
    max_memory: int  # bytes
    max_processes: int
    max_disk: int  # bytes
    kept_free: int  # with fewer bytes free on the disk, the command may add only `ration`
    ration: int
    floor: int  # and with fewer than these, nothing
    bytes_per_inode: int
    low_priority: bool  # its person has enough commands running to keep the processors busy
    report: int  # a descriptor, for what it added to a low disk and whether that stopped it

    def encode(self) -> bytes:
        return marshal.dumps(vars(self))

    @classmethod
    def receive(cls) -> "LaunchSpec":
        return cls(**marshal.load(sys.stdin.buffer))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
