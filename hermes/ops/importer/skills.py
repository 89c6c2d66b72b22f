"""Skills. One that would draw a warning when installed waits for a person to read it."""

import hashlib
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from agent.skills import installer, sources
from agent.skills.document import canonical
from agent.skills.library import BrokenSkill, scan
from hermes.ops.importer.editor import ALREADY_SET
from hermes.ops.importer.plan import ImportPlan, ImportStep
from hermes.ops.importer.report import Damaged
from hermes.ops.importer.source import SourceHome, as_dict
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.profile import Profile
from profiles.store.database import Transaction


def skill_steps(
    plan: ImportPlan, source: SourceHome, planned: set[tuple[str, str]]
) -> Iterator[ImportStep]:
    """`coming` gains each skill's profile, which is empty for a shared one, and its name."""
    usage = {canonical(name): each for name, each in source.json("skills/.usage.json").items()}
    stock = {line.partition(":")[2] for line in source.text("skills/.bundled_manifest").split()}
    unchanged = []
    for found in scan(source.root / "skills", "shared"):
        what = source.label(f"Skill {found.name}")
        with plan.report.attempt(what):
            if isinstance(found, BrokenSkill):
                raise Damaged(found.problem)
            if not plan.is_new(what):
                continue
            if stock and _fingerprint(found.folder) in stock:
                unchanged.append(found.name)
                continue
            # What the agent wrote came out of someone's conversation, as the memory did.
            learned = as_dict(usage.get(found.name)).get("created_by") == "agent"
            whose = source.profile if learned or not source.is_main else ""
            root = Profile(whose, plan.home).root / "skills" if whose else plan.home.skills
            existing = {each.name for each in scan(root, "shared")}
            if (
                found.name in existing
                or (whose, found.name) in planned
                or (root / found.name).exists()
            ):
                raise HermesError(ALREADY_SET)
            bundle = sources.fetch(str(found.folder))
            if warnings := [w for w in installer.warnings(bundle) if " is not text," not in w]:
                command = f"hermes skills install {shlex.quote(str(found.folder))}"
                command += f" --profile {whose}" if whose else ""
                raise HermesError(f"{warnings[0].partition(': ')[0]}. Review it with `{command}`.")
            planned.add((whose, found.name))
            install = partial(_install, bundle, root / found.name)
            yield ImportStep(f"Skill {found.name}, for {whose or 'everyone'}", what, install)
    if unchanged:
        plan.report.skip(
            source.label(f"Skills {', '.join(unchanged)}"),
            "They came with hermes-agent. Add any with `hermes skills install FOLDER`.",
        )


def _fingerprint(folder: Path) -> str:
    """As in the manifest of the skills that hermes-agent ships."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    digest = hashlib.md5(usedforsecurity=False)
    for file in files:
        digest.update(bytes(file.relative_to(folder)) + file.read_bytes())
    return digest.hexdigest()


async def _install(bundle: sources.Bundle, folder: Path, _: HomeContext, __: Transaction) -> None:
    installer.activate(bundle, folder)
