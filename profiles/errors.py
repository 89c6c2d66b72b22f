"""The one kind of error that is shown to people as it is."""


class HermesError(Exception):
    """A failure whose message names its cause and the remedy. It needs no traceback."""


class Unreachable(HermesError):
    """A platform cannot be asked just now."""

    def __init__(self, reason: str, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after  # the wait that the platform demands
