"""The database, and the queues in it that any layer may add to."""
