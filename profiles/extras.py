"""Optional parts, whose libraries may not be installed."""

import contextlib
from collections.abc import Iterator

from profiles.errors import HermesError


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Import inside this. A library of the wrong version fails as a missing one does."""
    try:
        yield
    except ImportError as error:
        raise HermesError(
            f"This needs hermes-gateway[{extra}] ({error}). Install again with that extra, "
            f"such as by `uv tool install '.[{extra}]'` in the project's folder."
        ) from None
