"""A profile's persona, memories and own settings."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from agent.memory.store import FILES, Memory, MemoryChange
from hermes.ops.importer import models
from hermes.ops.importer.editor import ALREADY_SET
from hermes.ops.importer.plan import ImportPlan, ImportStep
from hermes.ops.importer.source import SourceHome
from profiles.base.errors import HermesError
from profiles.base.files import read_text, write_text
from profiles.context import HomeContext
from profiles.profile import Profile
from profiles.settings.edit import set_in_section
from profiles.settings.load import load_section
from profiles.settings.profile import ProfileSettings
from profiles.settings.schema import Settings
from profiles.store.database import Transaction

_STOCK_PERSONA = re.compile(r"You are Hermes Agent, an intelligent .{400,500}investigations\.")


def persona_steps(plan: ImportPlan, source: SourceHome) -> Iterator[ImportStep]:
    what, text = source.label("Persona"), source.text("SOUL.md")
    path = Profile(source.profile, plan.home).persona
    path = plan.home.root / path.name if source.is_main else path
    if text.strip() and plan.is_new(what):
        with plan.report.attempt(what):
            if _STOCK_PERSONA.fullmatch(text.strip()):
                raise HermesError("It is hermes-agent's stock one.")
            if (read_text(path) or "").strip() not in ("", text.strip()):
                raise HermesError(ALREADY_SET)
            yield ImportStep(what, what, partial(_write, path, text))


def memory_steps(plan: ImportPlan, source: SourceHome) -> Iterator[ImportStep]:
    """In hermes-agent everyone shared one memory, so none of it goes to a member."""
    memory = Memory(Profile(source.profile, plan.home))
    for target, file in FILES.items():
        entries = re.split(r"(?m)^[ \t]*§[ \t]*$", source.text(f"memories/{file}"))
        for fact in dict.fromkeys(filter(None, (" ".join(entry.split()) for entry in entries))):
            if plan.is_new(key := f"memory {source.profile} {target} {fact}"):
                change = MemoryChange(target, new=f"- {fact.removeprefix('- ')}")
                what = f"Entry of {file}, to {source.profile}"
                yield ImportStep(what, key, partial(_remember, memory, change))


def model_steps(plan: ImportPlan, source: SourceHome, settings: Settings) -> Iterator[ImportStep]:
    entry = models.main_model(source)
    if not source.is_main and entry:
        try:
            name = models.translate(source, entry)["name"]
        except HermesError:
            return  # reported with the settings
        if any(model.name == name for model in settings.models):
            yield from preference_steps(plan, source.profile, "model", name)


def preference_steps(
    plan: ImportPlan, profile: str, setting: str, value: str
) -> Iterator[ImportStep]:
    path, key = Profile(profile, plan.home).config, f"preference {profile} {setting}"
    with plan.report.attempt(f"The {setting} of {profile}"):
        if plan.is_new(key) and not getattr(load_section(path, ProfileSettings), setting):
            yield ImportStep(
                f"A profile's {setting}: {value}", key, partial(_set, path, setting, value)
            )


async def _write(path: Path, text: str, _: HomeContext, __: Transaction) -> None:
    write_text(path, text)


async def _remember(memory: Memory, change: MemoryChange, _: HomeContext, __: Transaction) -> None:
    await memory.apply([change])


async def _set(path: Path, setting: str, value: str, _: HomeContext, __: Transaction) -> None:
    set_in_section(path, ProfileSettings, {setting: value})
