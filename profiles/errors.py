"""The one kind of error that is shown to people as it is."""


class HermesError(Exception):
    """A failure whose message names its cause and the remedy. It needs no traceback."""
