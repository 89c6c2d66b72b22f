"""Loading the enabled plugins. All of this blocks."""

from collections.abc import Mapping

from agent.hooks.user_code import UserCodeRunner
from hermes.api.platform import PluginPlatform
from hermes.api.registrar import PluginContext
from hermes.runtime.extensions import Extensions
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.plugins import Plugin, config_of, discover, pick
from profiles.settings.extensions import ExtensionSettings


def load(
    plugins: Mapping[str, Plugin], name: str, settings: ExtensionSettings, user_code: UserCodeRunner
) -> PluginContext:
    """Raises HermesError if the plugin is missing or broken."""
    context = PluginContext(user_code, name, config_of(settings, name))
    pick(plugins, name).register(context)
    return context


def offers(plugins: Mapping[str, Plugin], name: str, settings: ExtensionSettings) -> list[str]:
    return load(plugins, name, settings, UserCodeRunner())._summary()


def add_plugins(extensions: Extensions, home: Home, settings: ExtensionSettings) -> list[str]:
    """Add each whole or not at all, and return the names of all added platforms."""
    user_code, plugins = extensions.user_code or UserCodeRunner(), discover(home)
    platforms = [bridge.name for bridge in extensions.bridges]
    for name in dict.fromkeys(settings.plugins):
        try:
            context = load(plugins, name, settings, user_code)
            taken = context._platforms.keys() & platforms
            if taken := taken | (context._providers.keys() & extensions.providers.keys()):
                raise HermesError(f"Another plugin has the name {taken.pop()} already.")
        except HermesError as error:
            extensions.problems.append(f"The plugin {name} was skipped. {error}")
            continue
        context._add_to(extensions)
        platforms += context._platforms
        for each in context._platforms.items() if extensions.runs_platforms else ():
            extensions.bridges.append(PluginPlatform(user_code, *each, listens=True))
    return platforms
