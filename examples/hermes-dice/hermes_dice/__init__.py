"""Fair dice, as a tool, a command, a hook and a skill. A model cannot roll them by itself."""

import random
import re
from pathlib import Path

from hermes import HermesError
from hermes.plugins import HookEvent, PluginContext
from hermes.tools import tool


@tool(read_only=True)
def roll_dice(count: int = 1, sides: int = 6) -> str:
    """Roll fair dice, and give each result and their sum."""
    if not (1 <= count <= 1000 and 2 <= sides <= 1000):
        raise HermesError("Roll 1 to 1000 dice, of 2 to 1000 sides.")
    rolls = [random.randint(1, sides) for _ in range(count)]
    return f"{' + '.join(map(str, rolls))} = {sum(rolls)}"


def roll(text: str) -> str:
    """Roll dice, as in /roll 2d6"""
    if not (dice := re.fullmatch(r"(\d{0,4})d(\d{1,4})", text.lower() or "d6")):
        raise HermesError("Write it like this: /roll 2d6")
    return roll_dice(int(dice[1] or 1), int(dice[2]))


def register(ctx: PluginContext) -> None:
    most = int(ctx.config.get("most_dice", 20))

    def limit_dice(event: HookEvent) -> None:
        if int(event.arguments.get("count", 1)) > most:
            raise HermesError(f"The house rule is at most {most} dice.")

    ctx.register_tool(roll_dice)
    ctx.register_command("roll", roll)
    ctx.register_hook("pre_tool_call", limit_dice, tools="roll_dice")
    ctx.register_skills(Path(__file__).with_name("skills"))
