"""The import of a hermes-agent home, which is only ever read."""
