"""The one way for a step to end that is neither a result nor a failure."""

from profiles.base.errors import HermesError


class TaskBlocked(HermesError):
    """Trying again is no use until a person has done what the message says."""
