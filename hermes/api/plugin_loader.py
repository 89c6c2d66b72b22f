"""Loading the enabled plugins. All of this blocks."""

from collections.abc import Mapping

from agent.hooks.user_code import Caller
from hermes.api.platform import Bridge
from hermes.api.registrar import PluginContext
from hermes.runtime.extensions import Extensions
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.plugins import Plugin, config_of, discover, pick
from profiles.settings.extensions import ExtensionSettings


def load(
    plugins: Mapping[str, Plugin], name: str, settings: ExtensionSettings, caller: Caller
) -> PluginContext:
    """Raises HermesError if the plugin is missing or broken."""
    context = PluginContext(caller, name, config_of(settings, name))
    pick(plugins, name).register(context)
    return context


def offers(plugins: Mapping[str, Plugin], name: str, settings: ExtensionSettings) -> list[str]:
    return load(plugins, name, settings, Caller())._summary()


def add_plugins(extensions: Extensions, home: Home, settings: ExtensionSettings) -> list[str]:
    """Add each whole or not at all, and return the names of all added platforms."""
    caller, plugins = extensions.caller or Caller(), discover(home)
    platforms = [bridge.name for bridge in extensions.bridges]
    for name in dict.fromkeys(settings.plugins):
        try:
            context = load(plugins, name, settings, caller)
            taken = context._platforms.keys() & platforms
            if taken := taken | (context._providers.keys() & extensions.providers.keys()):
                raise HermesError(f"Another plugin has the name {taken.pop()} already.")
        except HermesError as error:
            extensions.problems.append(f"The plugin {name} was skipped. {error}")
            continue
        context._add_to(extensions)
        platforms += context._platforms
        for each in context._platforms.items() if extensions.runs_platforms else ():
            extensions.bridges.append(Bridge(caller, *each, listens=True))
    return platforms
