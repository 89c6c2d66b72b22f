"""An editor of this home's settings, which skips a bad change and keeps the others."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hermes.ops.importer.plan import ImportPlan
from profiles.base.errors import HermesError
from profiles.settings.edit import SettingsDraft
from profiles.settings.keys import KeyPath
from profiles.settings.layer import InvalidSettings
from profiles.settings.schema import Settings

ALREADY_SET = "This home already has its own, which is kept."


class SettingsEditor:
    """A draft of this home's settings, which is checked after each imported change."""

    def __init__(self, plan: ImportPlan) -> None:
        self.plan, self.draft = plan, SettingsDraft.of(plan.home, {})
        self.keys: list[str] = []  # to record, once the draft is saved
        self.written = _settings_in_files(self.draft)

    def current(self, path: KeyPath) -> Any:
        """What the files give at `path`, or None if they do not set it."""
        value: Any = self.written
        for step in map(str, path):
            if isinstance(value, dict):
                value = value.get(step)
            elif value is not None:
                value = getattr(value, step) if step in value.model_fields_set else None
        return value

    def change(
        self, what: str, keys: Sequence[str], edit: Callable[[SettingsDraft], object]
    ) -> None:
        """`edit` may refuse with a HermesError. It is not called for keys imported before."""
        if not [key for key in keys if self.plan.is_new(key)]:
            return
        with self.plan.report.attempt(what):
            draft = replace(
                self.draft, environment={**self.draft.environment}, notes=[*self.draft.notes]
            )
            edit(draft)
            try:
                self.written = _settings_in_files(draft)
            except InvalidSettings as error:
                # The lines are those of a file that is never saved.
                reasons = (re.sub(r"^.*?, line \d+:? ?", "", each) for each in error.problems)
                raise HermesError("; ".join(reasons)) from None
            self.draft = draft
            self.keys += keys
            self.plan.report.brought[what] += 1

    def set(self, what: str, section: KeyPath, values: Mapping[str, str]) -> None:
        """All of the values, unless the home has any of them."""

        def edit(draft: SettingsDraft) -> None:
            if any(self.current((*section, key)) for key in values):
                raise HermesError(ALREADY_SET)
            for key, value in values.items():
                draft.set((*section, key), value)

        if any(values.values()):
            self.change(what, [f"setting {section} {what}"], edit)

    def extend(self, what: str, path: KeyPath, entries: Sequence[str]) -> None:
        present = self.current(path) or ()
        keys = {entry: " ".join(map(str, (*path, entry))) for entry in entries}
        new = [entry for entry in entries if self.plan.is_new(keys[entry])]
        self.keys += [keys[entry] for entry in new if entry in present]
        if new := [entry for entry in new if entry not in present]:
            self.change(
                f"{what} {', '.join(new)}",
                [keys[entry] for entry in new],
                lambda draft: draft.set(path, ",".join((*present, *new))),
            )


def _settings_in_files(draft: SettingsDraft) -> Settings:
    """A variable of this shell's must not pass for a setting of the home's."""
    try:
        return replace(draft, environment={}).check()
    except InvalidSettings:
        return draft.check()
