"""Plugins: their discovery, which runs none of their code, and their loading."""

import contextlib
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.secrets.sources import FoundValue, SecretSource
from profiles.settings.extensions import ExtensionSettings
from profiles.settings.keys import nearest

GROUP = "hermes_gateway.plugins"


@dataclass(frozen=True)
class Plugin:
    """A plugin that has been found, in the home or as an installed package."""

    name: str
    origin: Path | EntryPoint  # a path is that of its module

    @property
    def source(self) -> str:
        if isinstance(self.origin, Path):
            return str(self.origin)
        package = self.origin.dist
        return f"{package.name} {package.version}" if package else self.origin.value

    def register(self, context: object) -> None:
        """Run its code. Raises HermesError, with the cause, however that fails."""
        try:
            loaded = _import(self.origin) if isinstance(self.origin, Path) else self.origin.load()
            register = getattr(loaded, "register", loaded)
            if not callable(register) or inspect.iscoroutinefunction(register):
                raise HermesError("It needs a plain function `def register(ctx)`.")
            register(context)
        except HermesError:
            raise
        except (Exception, SystemExit) as error:
            raise HermesError(_explain(error)) from error


def discover(home: Home) -> dict[str, Plugin]:
    """By name. One in the home takes the place of an installed one."""
    found = {each.name: Plugin(each.name, each) for each in entry_points(group=GROUP)}
    for path in (*home.plugins.glob("*.py"), *home.plugins.glob("*/__init__.py")):
        name = path.stem if path.parent == home.plugins else path.parent.name
        if not name.startswith((".", "_")):
            found[name] = Plugin(name, path)
    return dict(sorted(found.items()))


def pick(plugins: Mapping[str, Plugin], name: str) -> Plugin:
    if name not in plugins:
        meant = nearest(name, plugins, 0.6)
        hint = f"Did you mean {meant}?" if meant else "Install it, or put it in plugins/."
        raise HermesError(f"No plugin named {name} is installed or in the home. {hint}")
    return plugins[name]


def config_of(settings: ExtensionSettings, name: str) -> dict[str, Any]:
    secrets = settings.secrets.get(name, {}).items()
    return settings.options.get(name, {}) | {key: each.get_secret_value() for key, each in secrets}


def secret_source(home: Home, settings: ExtensionSettings, scheme: str) -> SecretSource | None:
    """The source that an enabled plugin offers for `${scheme:...}`."""
    plugins, problems = discover(home), []
    for name in settings.plugins:
        context = _SecretsOnly(name, config_of(settings, name))
        try:
            pick(plugins, name).register(context)
        except HermesError as error:
            problems.append(f"the plugin {name} is broken: {error}")
        else:
            if scheme in context.sources:
                return _PluginSource(name, context.sources[scheme])
    if problems:
        raise HermesError("; ".join([f"no plugin offers ${{{scheme}:...}}", *problems]))
    return None


class _SecretsOnly:
    """A stand-in for the PluginContext while the settings, which all else needs, are being read."""

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        self.name, self.config = name, config
        self.sources: dict[str, Callable[[str], str | None]] = {}

    def register_secret_source(self, scheme: str, get: Callable[[str], str | None]) -> None:
        self.sources[scheme] = get

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not name.startswith("register_"):
            raise AttributeError(name)
        return lambda *_, **__: None


@dataclass(frozen=True)
class _PluginSource:
    """A secret source that a plugin has registered."""

    plugin: str
    fetch: Callable[[str], str | None]

    def get(self, name: str) -> FoundValue | None:
        try:
            value = (self.fetch(name) or "").strip()
        except HermesError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - its text may quote a secret
            problem = f"the plugin {self.plugin} failed with {type(error).__name__}"
            raise HermesError(problem + _place_of(error)) from None
        return FoundValue(value, f"the plugin {self.plugin}") if value else None


def _import(path: Path) -> ModuleType:
    # Under a name of its own, so that a plugin called `json` or `agent` hides nothing.
    name = f"hermes_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        with contextlib.ExitStack() as on_failure:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            on_failure.callback(sys.modules.pop, name)
            spec.loader.exec_module(sys.modules[name])
            on_failure.pop_all()
    return sys.modules[name]


def _explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}{_place_of(error)}"


def _place_of(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if each.filename != __file__ and each.filename[0] != "<"]
    return f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
