"""A view of an object in which some attributes are replaced."""

import inspect
from typing import Any


class AttributeOverride:
    """A proxy with replaced attributes. Methods get it as `self`, and writes reach the object."""

    def __init__(self, target: object, **changed: object) -> None:
        object.__setattr__(self, "state", (target, changed))

    def __getattribute__(self, name: str) -> Any:
        target, changed = object.__getattribute__(self, "state")
        if name in changed:
            return changed[name]
        found = inspect.getattr_static(type(target), name, None)
        if name not in vars(target) and (inspect.isfunction(found) or isinstance(found, property)):
            return found.__get__(self, type(target))
        return getattr(target, name)  # `__class__` too, which makes super() and isinstance work

    def __setattr__(self, name: str, value: object) -> None:
        setattr(object.__getattribute__(self, "state")[0], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(object.__getattribute__(self, "state")[0], name)
