"""Spreading queues over workers. Only a home with HERMES_REDIS_URL imports this."""

import importlib.util

from profiles.errors import HermesError

if not all(map(importlib.util.find_spec, ("asyncpg", "redis"))):
    raise HermesError("HERMES_REDIS_URL needs the cluster extra. Install hermes-gateway[cluster].")
