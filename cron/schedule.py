"""A job's schedule: a cron expression, an interval, or one time."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from profiles.settings.zones import describe_zone, zone_named

UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, slots=True)
class Schedule:
    """The due times of a job, in its time zone."""

    zone: str
    cron: str = ""  # five fields
    first: float = 0  # without `cron`: the first due time
    every: int = 0  # without `cron`: the seconds between due times, or 0 for only one

    @classmethod
    def load(cls, stored: str) -> Self:
        return cls(*json.loads(stored))

    def dump(self) -> str:
        return json.dumps([self.zone, self.cron, self.first, self.every])

    @property
    def once(self) -> bool:
        return not (self.cron or self.every)

    def after(self, moment: float) -> float | None:
        """The first due time later than `moment`."""
        if self.cron:
            from cronsim import CronSim

            # In the hour that a clock change repeats, a later wall time can be an earlier moment.
            times = (due.timestamp() for due in CronSim(self.cron, self.local(moment)))
            return next((due for due in times if due > moment), None)
        if moment < self.first:
            return self.first
        if self.once:
            return None
        return self.first + (math.floor((moment - self.first) / self.every) + 1) * self.every

    def begun_by(self, moment: float) -> Self:
        """An interval counts from when it was made, which a clock that is set back can precede."""
        if not self.every:
            return self
        ahead = math.floor((self.first - math.ceil(moment) - 1) / self.every)
        return replace(self, first=self.first - max(ahead, 0) * self.every)

    def upcoming(self, moment: float) -> Iterator[float]:
        while (due := self.after(moment)) is not None:
            yield (moment := due)

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, zone_named(self.zone))

    def show(self, moment: float) -> str:
        return f"{self.local(moment):%a %Y-%m-%d %H:%M %Z}"

    def in_words(self) -> str:
        if self.cron:
            from cronsim import CronSim

            words = CronSim(self.cron, self.local(0)).explain()
            return f"{words[0].lower()}{words[1:]} ({describe_zone(self.zone)})"
        return f"once, on {self.show(self.first)}" if self.once else f"every {_span(self.every)}"


def _span(seconds: int) -> str:
    pieces = []
    for unit, length in UNITS.items():
        count, seconds = divmod(seconds, length)
        if count:
            pieces.append(f"{count} {unit}{'s' if count > 1 else ''}")
    return " ".join(pieces)
