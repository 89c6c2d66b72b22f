"""MCP servers: the wiring, and what people type or click."""
