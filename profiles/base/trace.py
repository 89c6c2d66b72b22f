"""The steps of each run, for the log's files. The run's id is what joins them."""

import logging

log = logging.getLogger("trail")


def event(run: str, step: str, **fields: object) -> None:
    """What people or the model wrote goes only in the field `text`, left out by default."""
    log.debug(step, extra={"run": run, "fields": fields})
