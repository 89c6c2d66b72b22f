"""The system prompt."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Literal

from agent.turn import Turn


@functools.cache
def template(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text(encoding="utf-8").strip()


Layer = Callable[[Turn], Awaitable[str]]
Layers = Mapping[Literal["memory", "skills"], Layer]


async def system_prompt(turn: Turn, layers: Layers) -> str:
    texts = [template("identity"), template("rules"), turn.instructions]
    texts += [await layers[name](turn) for name in sorted(layers)]
    return "\n\n".join(filter(None, texts))
