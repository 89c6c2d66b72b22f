"""The terminal: an adapter in the gateway, and the client that attaches to it."""
