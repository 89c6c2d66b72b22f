"""Settings of MCP servers."""

from profiles.settings.fields import Section


class McpSettings(Section):
    pass
