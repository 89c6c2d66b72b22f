"""Scheduled jobs. Each counts from when the gateway first reads it, so no run is overdue."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agent.skills.document import canonical
from agent.skills.library import Skills
from cron.job import Job, RawJob, id_of
from cron.jobs_file import NAME, JobsFile
from cron.phrases import first_run, parse_schedule
from cron.store import announce
from hermes.ops.importer.people import ImportedPeople, note_origin
from hermes.ops.importer.plan import ImportPlan, ImportStep
from hermes.ops.importer.report import Damaged
from hermes.ops.importer.source import SourceHome, as_dict, as_list, as_text, split_list
from hermes.ops.importer.state import Origin
from profiles.base.errors import HermesError
from profiles.base.files import make_folder, read_text, write_text
from profiles.context import HomeContext
from profiles.people.directory import TERMINAL
from profiles.profile import OWNERS_PROFILE, Profile
from profiles.settings.platforms import USER_ID_CHECKS
from profiles.settings.schema import Settings
from profiles.store.database import Transaction

# A job would do something else without these, so it is paused for review.
_NO_COUNTERPART = ("model", "provider", "base_url", "context_from", "enabled_toolsets", "workdir")


@dataclass(frozen=True)
class JobImporter:
    """The planner of the steps that import one source's jobs."""

    plan: ImportPlan
    source: SourceHome
    people: ImportedPeople
    settings: Settings
    zone: str
    planned_skills: set[tuple[str, str]]

    def steps(self) -> Iterator[ImportStep]:
        for raw in map(as_dict, as_list(self.source.json(NAME).get("jobs"))):
            what = self.source.label(f"Job {as_text(raw.get('name')) or id_of(raw)}")
            key = self.source.label(f"job {id_of(raw)}")
            if self.plan.is_new(key):
                with self.plan.report.attempt(what):
                    if self.source.config_unreadable:  # an imported job is never corrected
                        raise Damaged("It waits for config.yaml, which may give its time zone.")
                    yield self._step(what, key, raw)

    def _step(self, what: str, key: str, raw: RawJob) -> ImportStep:
        origin: Origin | None = self.people.complete_origin(Origin.of(as_dict(raw.get("origin"))))
        profile, creator = self.source.profile, OWNERS_PROFILE
        if origin and origin.address.platform not in ("", "cli", "local"):
            if origin.address.platform not in USER_ID_CHECKS:
                raise HermesError(
                    f"It was made on {origin.address.platform}, which is not supported."
                )
            profile = self.people.profile(origin)
            creator = self.people.person(origin)
        else:
            origin = None
        script = self._script(as_text(raw.get("script")))
        entry: RawJob = {
            "id": id_of(raw),
            "name": as_text(raw.get("name"))[:100],
            "schedule": self._schedule(raw),
            "timezone": self.zone,
            "repeat": _runs_left(raw),
            "deliver": self._targets(raw, origin, creator),
            "script": _command(script[0]) if script else None,
            "creator": creator if creator != profile else None,
            "origin": str(origin.address) if origin and origin.address.chat else None,
        }
        if not (script and raw.get("no_agent")):
            entry["skills"] = split_list(raw.get("skills") or raw.get("skill"))
            default = "Follow the skill." if entry["skills"] else ""
            entry["prompt"] = as_text(raw.get("prompt")) or default
        warnings = list(self._reasons_to_pause(raw, entry, origin, profile))
        entry["paused"] = bool(warnings) or not raw.get("enabled", True)
        entry["paused"] |= raw.get("state") == "paused"
        entry = {field: value for field, value in entry.items() if value}
        Job.of(entry)
        if warnings:
            self.plan.report.note(
                f"{what} is paused: {'; '.join(warnings)}. "
                f"Check it, then run `hermes cron resume {entry['id']} --profile {profile}`."
            )
        return ImportStep(
            f"{what}, to {profile}", key, partial(_add, profile, entry, origin, script)
        )

    def _schedule(self, raw: RawJob) -> str:
        match as_dict(raw.get("schedule")):
            case {"kind": "once", "run_at": moment}:
                text = as_text(moment)
            case {"kind": "interval", "minutes": minutes}:
                text = f"every {minutes}m"
            case {"kind": "cron", "expr": expression}:
                text = as_text(expression)
            case _:
                raise Damaged("Its schedule cannot be read.")
        first_run(parse_schedule(text, self.zone, self.plan.now), self.plan.now)
        return text

    def _targets(self, raw: RawJob, origin: Origin | None, creator: str) -> list[str]:
        homes = {
            name: f"{name}:{section.home_channel}"
            for name, section in self.settings.platforms.items()
            if section.home_channel
        }
        # In hermes-agent, `local` only saves the output. The nearest is the creator's own chat.
        local = f"{TERMINAL}:{self.source.profile}" if creator == OWNERS_PROFILE else "origin"
        targets = []
        for target in split_list(raw.get("deliver")) or ["origin" if origin else "local"]:
            if origin and target in ("origin", origin.address.platform):
                targets.append("origin")
            elif target in ("origin", "all"):
                targets += list(homes.values())[: 1 if target == "origin" else None] or [local]
            else:
                targets.append(local if target == "local" else homes.get(target, target))
        return list(dict.fromkeys(targets))

    def _reasons_to_pause(
        self, raw: RawJob, entry: RawJob, origin: Origin | None, profile: str
    ) -> Iterator[str]:
        if lost := [field for field in _NO_COUNTERPART if raw.get(field)]:
            yield f"it comes without its {', '.join(lost)}"
        if entry["script"]:
            yield "its script now runs in the sandbox, without the old home's files and variables"
        if origin and origin.private is None:
            yield "nothing says whether it was made in private or in a channel"
        if origin and not self.source.is_main:
            yield "it was made with another bot"
        if origin and raw.get("deliver") == "local" and entry["deliver"] == ["origin"]:
            yield "its output was only saved, and would now go to its chat"
        yield from self._unreachable(entry, origin, profile)

    def _unreachable(self, entry: RawJob, origin: Origin | None, profile: str) -> Iterator[str]:
        for target in entry["deliver"]:
            if target.partition(":")[0] not in (*self.settings.platforms_on, "origin", TERMINAL):
                yield f"{target} is on no platform that is set up"
            elif origin and target not in ("origin", entry["origin"]) and profile != OWNERS_PROFILE:
                yield f"a member reaches {target} only after writing to the bot there"
        present = Skills(Profile(profile, self.plan.home))
        for skill in entry.get("skills", ()):
            name = canonical(skill.rpartition("/")[2])
            if not ({("", name), (profile, name)} & self.planned_skills or present.find(name)):
                yield f"{profile} has no skill {skill}"

    def _script(self, name: str) -> tuple[Path, str] | None:
        """Its place in the workspace, and its text."""
        if not name:
            return None
        folder = (self.source.root / "scripts").resolve()
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):  # named in full, in a home that has moved
            path = folder / path.name
        if (text := read_text(path)) is None:
            raise HermesError(f"Its script {name} is not in scripts/.")
        return path.relative_to(folder.parent), text


def _runs_left(raw: RawJob) -> int | None:
    left = None
    match as_dict(raw.get("repeat")):
        case {"times": int(times), "completed": int(completed)} if times > 0:
            left = times - completed
        case {"times": int(times)} if times > 0:
            left = times
    if raw.get("state") == "completed" or (left is not None and left < 1):
        raise HermesError("It has finished.")
    return left


def _command(script: Path) -> str:
    return shlex.join(["bash" if script.suffix in (".sh", ".bash") else "python3", str(script)])


async def _add(
    name: str,
    entry: RawJob,
    origin: Origin | None,
    script: tuple[Path, str] | None,
    ctx: HomeContext,
    tx: Transaction,
) -> None:
    profile = Profile(name, ctx.home)
    file = JobsFile(make_folder(profile.root))
    if script:
        _place_script(profile.workspace, *script)
    async with file.locked(ctx.clock):
        if entry["id"] not in map(id_of, entries := file.read()):
            file.write([*entries, entry])
    if origin:
        await note_origin(tx, origin, ctx.clock.now())
    announce(tx, name)


def _place_script(workspace: Path, place: Path, text: str) -> None:
    path = workspace / place
    if not path.resolve().is_relative_to(workspace.resolve()):
        raise HermesError(f"{path} is a link that leads out of the workspace.")
    if not path.exists():
        write_text(path, text)
