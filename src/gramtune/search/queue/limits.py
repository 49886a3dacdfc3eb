"""What one worker may use."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

from gramtune.errors import OutOfTime


@dataclass(frozen=True)
class Limits:
    """`slots` caps the stored budget, and `deadline` is a value of `time.monotonic`."""

    workers: int
    cache: Path
    slots: int | None = None
    deadline: float = math.inf

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime("Stopped by the timeout before the budget was spent.")
