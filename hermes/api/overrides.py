"""Seeing an object with one attribute changed, while others see it as it is."""

import inspect
from typing import Any


class AttributeOverride:
    """Its methods run with the view as `self`; what they store goes to the object itself."""

    def __init__(self, seen: object, **changed: object) -> None:
        object.__setattr__(self, "state", (seen, changed))

    def __getattribute__(self, name: str) -> Any:
        seen, changed = object.__getattribute__(self, "state")
        if name in changed:
            return changed[name]
        found = inspect.getattr_static(type(seen), name, None)
        if name not in vars(seen) and (inspect.isfunction(found) or isinstance(found, property)):
            return found.__get__(self, type(seen))
        return getattr(seen, name)  # `__class__` too, which makes super() and isinstance work

    def __setattr__(self, name: str, value: object) -> None:
        setattr(object.__getattribute__(self, "state")[0], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(object.__getattribute__(self, "state")[0], name)
