"""Values on their way to validation, each with the place that it came from."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from profiles.base.errors import HermesError
from profiles.settings.keys import KeyPath, Shape, dotted, nearest, prefixes

S = TypeVar("S", bound=BaseModel)


class InvalidSettings(HermesError):
    """Every problem that was found in the settings, in one error."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n  ".join(["The settings cannot be used:", *self.problems]))


@dataclass
class Layer:
    """The values of one source. No message quotes a value, since any may be a secret."""

    values: dict[str, Any] = field(default_factory=dict, repr=False)
    places: dict[KeyPath, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def put(self, path: tuple[str, ...], value: Any) -> None:
        section = self.values
        for name in path[:-1]:
            section = section.setdefault(name, {})
        section[path[-1]] = value


def from_text(text: str, shape: Shape) -> Any:
    """Prepare a written value for pydantic, which makes the numbers and booleans. None is unset."""
    if not text.strip():
        return None
    if shape.type is Path:
        return os.path.expanduser(text.strip())  # noqa: PTH111 (Path's raises on ~nobody)
    if shape.is_list and shape.item.type is Path:
        return [from_text(item, shape.item) for item in text.split(",") if item.strip()]
    if shape.is_secret:
        return text.strip()
    if "name" in shape.fields and text.partition(":")[0] not in shape.fields:
        return {"name": text}
    return next((each for each in _choices(shape) if str(each).lower() == text.lower()), text)


def validate(model: type[S], values: dict[str, Any], layers: list[Layer]) -> S:
    """Check the values merged from `layers`, strongest first, and report every problem at once."""
    problems = [problem for layer in layers for problem in layer.problems]
    try:
        section = model.model_validate(values, context=values)
    except ValidationError as error:
        details = error.errors()
        problems += [f"{_place(each['loc'], layers)}: {_explain(each)}" for each in details]
        raise InvalidSettings(problems) from None  # pydantic's own message quotes the values
    if problems:
        raise InvalidSettings(problems)
    return section


def _choices(shape: Shape) -> tuple[Any, ...]:
    if isinstance(shape.type, type) and issubclass(shape.type, Enum):
        return tuple(member.value for member in shape.type)
    return get_args(shape.type) if get_origin(shape.type) is Literal else ()


def _place(path: KeyPath, layers: list[Layer]) -> str:
    places = (layer.places.get(each) for each in prefixes(path) for layer in layers)
    return next(filter(None, places), "the settings")


def _explain(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    match error["type"]:
        case "model_type" | "dict_type":
            message = "it should hold indented `key: value` lines, with a space after each colon"
        case "tuple_type" | "list_type":
            message = "it should be a list"
        case "bool_parsing":
            message = "it should be true or false"
        case "missing":
            message = "it must be set"
        case "literal_error" | "enum":
            choices = error["ctx"]["expected"].split("'")[1::2]
            if meant := nearest(str(error["input"]), choices, 0.6):
                message += f". Did you mean {meant}?"
    return f"{dotted(error['loc'])}: {message}" if error["loc"] else message
