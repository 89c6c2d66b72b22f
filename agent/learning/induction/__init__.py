"""The background work that turns records into patterns, and patterns into procedures."""
