"""How deep a tool's arguments may be nested. Much that handles them does so by recursion."""

from typing import Any

MAX_DEPTH = 64


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (containers := [each for each in level if isinstance(each, dict | list)]):
            return False
        level = [v for each in containers for v in (each.values() if type(each) is dict else each)]
    return True
