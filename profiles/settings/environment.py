"""Settings from variables, and the check for misspelt names."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from profiles.base.errors import HermesError
from profiles.secrets.env_file import EnvFile
from profiles.secrets.variables import Variables
from profiles.settings.keys import Key, nearest, prefixes
from profiles.settings.layer import InvalidSettings, Layer, from_text

# Other programs' variables that are a letter away from one of ours.
_FOREIGN = {"SLACK_API_TOKEN"}


def read_variables(keys: Mapping[str, Key], variables: Variables) -> Layer:
    layer = Layer()
    for name, key in keys.items():
        if (found_at := variables.place(name)) is None:
            continue
        place = f"{found_at} ({name})"
        try:
            value = _parse(variables.get(name) or "", key, place, layer)
        except InvalidSettings as error:
            layer.problems += error.problems
        except HermesError as error:
            layer.problems.append(f"{place}: {error}")
        else:
            if value is not None:
                layer.put(key.path, value)
                layer.places = dict.fromkeys(prefixes(key.path), place) | layer.places
    return layer


def _parse(text: str, key: Key, place: str, layer: Layer) -> Any:
    if not ((key.shape.is_list or key.shape.is_dict) and text.startswith(("[", "{"))):
        return from_text(text, key.shape)
    from profiles.settings.yaml_file import YamlReader

    return YamlReader(layer, lambda _: place).read(text, key.shape, key.path)


def unknown_in_file(
    env_file: EnvFile, ours: Collection[str], used: Collection[str]
) -> Iterator[str]:
    """Nothing else reads the home's `.env`, so a name that is not used is a mistake."""
    for name, found in env_file.entries.items():
        plain = name.removesuffix("_FILE")
        if name in ours or name in used or plain in ours or plain in used:
            continue
        if name == "HERMES_HOME":
            yield f"{found.place}: HERMES_HOME has no effect here; set it in the environment"
        elif not plain.endswith("_API_KEY") or nearest(plain, ours, 0.9):
            # A pasted secret that holds an equals sign looks like a name.
            shown = name if re.fullmatch(r"[A-Z][A-Z0-9]*_\w+|[A-Za-z_.]{1,30}", name) else "this"
            yield (
                f"{found.place}: {shown} is not a setting, and nothing refers to it. "
                f"Did you mean {nearest(name, ours)}?"
            )


def misspelt_in_environment(
    environment: Mapping[str, str], ours: Collection[str], used: Collection[str]
) -> Iterator[str]:
    """Other programs share the environment, so only a near miss is a mistake."""
    known = {*ours, "HERMES_HOME"}
    families = {name.partition("_")[0] for name in known}
    for name, value in environment.items():
        plain = re.sub(r"_FILE$|_?\d+$", "", name)  # a numbered token is some other bot's
        if not value or {name, plain} & {*known, *used, *_FOREIGN}:
            continue
        if nearest(name.partition("_")[0], families, 0.7) and (meant := nearest(plain, known, 0.9)):
            yield f"the environment: {name} is not a setting. Did you mean {meant}?"
