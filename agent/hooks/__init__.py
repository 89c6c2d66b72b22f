"""What the operator adds: hooks, plugins and MCP servers."""
