"""The types that plugins and hooks are handed."""

from agent.hooks.dispatch import HookEvent
from hermes.api.registrar import PluginContext

__all__ = ["HookEvent", "PluginContext"]
