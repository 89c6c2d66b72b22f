"""The types that plugins and hooks are handed."""

from agent.extensions.hooks import HookEvent
from hermes.api.registrar import PluginContext

__all__ = ["HookEvent", "PluginContext"]
