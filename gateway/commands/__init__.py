"""Commands, written once for every surface."""
