from __future__ import annotations

import time
from typing import NamedTuple


class Moment(NamedTuple):
    """A point in time by both clocks, since the monotonic one stops while a machine sleeps."""

    monotonic: float
    wall: float

    @staticmethod
    def now() -> Moment:
        return Moment(time.monotonic(), time.time())

    def plus(self, seconds: float) -> Moment:
        return Moment(self.monotonic + seconds, self.wall + seconds)

    def seconds_left(self) -> float:
        """Return the time until this moment, by whichever clock has less of it."""
        return min(self.monotonic - time.monotonic(), self.wall - time.time())
