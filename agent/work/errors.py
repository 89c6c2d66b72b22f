"""The error that blocks a task, which is neither a result nor a failure."""

from profiles.base.errors import HermesError


class TaskBlocked(HermesError):
    """An obstacle that no retry can pass, until a person has done what the message says."""
