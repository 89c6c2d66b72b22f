"""Queues spread over workers. Only a home with HERMES_REDIS_URL imports this."""

from profiles.base.errors import needing_extra

with needing_extra("cluster"):
    import asyncpg  # noqa: F401
    import redis  # noqa: F401
