"""The roles that a process can have in running a home."""

from enum import Enum, auto


class ProcessRole(Enum):
    """What a process is there to do, which decides the platforms, queues and services it runs."""

    ALONE = auto()  # a terminal chat, an editor or a program that found no gateway to attach to
    GATEWAY = auto()  # in a cluster it leaves its queues to the workers
    WORKER = auto()  # a cluster's: it takes queued work, and starts no platform and no service
