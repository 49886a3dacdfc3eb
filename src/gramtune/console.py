"""Notices and progress on standard error: bars on a terminal and in a notebook, plain lines elsewhere."""

import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock

from rich.cells import cell_len, set_cell_size
from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_bars_wanted = ContextVar("bars_wanted", default=False)
_notices_wanted = ContextVar("notices_wanted", default=True)


class _Tqdm(tqdm):  # type: ignore[misc]
    """A bar with no monitor thread and no lock between processes, since workers are forked and may be killed."""

    monitor_interval = 0
    _lock = RLock()


def printable(text: str) -> str:
    """Spell out control characters and direction overrides, which would otherwise steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: _escaped(ord(match[0])), text)


def _escaped(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """The lines of a table in plain text."""
    lines = [[_on_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    table = ""
    for cells in lines:
        padded = [set_cell_size(cell, width) for cell, width in zip(cells, widths, strict=True)]
        table += ("  " + "  ".join(padded)).rstrip() + "\n"
    return table


def _on_one_line(cell: object) -> str:
    return printable(str(cell)).replace("\n", "↵").replace("\t", "⇥")


def figure(value: float, decimals: int = 3, size: float | None = None, sign: str = "") -> str:
    """A score with so many decimals, or with more if it is small. It is written like a number of `size`, if given."""
    size = abs(value) if size is None else size
    if not math.isfinite(size) or size >= 1e9 or 0 < size < 1e-5:
        return f"{value:{sign}.{decimals - 1}e}"
    places = decimals
    if size >= 10:
        places -= 2
    elif 0 < size < 0.01:
        places -= 2 + math.floor(math.log10(size))
    return f"{value:{sign}z.{places}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """The words as in "a, b and c"."""
    start = ", ".join(words[:-1])
    return " and ".join(part for part in (start, words[-1]) if part)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def notice(message: str) -> None:
    if _notices_wanted.get():
        _Tqdm.write(printable(message), file=sys.stderr)


@contextmanager
def progress_scope(bars: bool = True, notices: bool = True) -> Iterator[None]:
    """Wrap one command, inside which progress bars are shown."""
    bars_token = _bars_wanted.set(bars)
    notices_token = _notices_wanted.set(notices)
    try:
        yield
    finally:
        _bars_wanted.reset(bars_token)
        _notices_wanted.reset(notices_token)


class ProgressBar:
    """The progress of one step, with the time left. It shows only in a `progress_scope`, and not inside another bar."""

    def __init__(self, label: str, total: float, done: float = 0) -> None:
        self._label = printable(label)
        self._total = max(total, 1)
        self._done = done
        self._done_at_start = done
        self._detail = ""
        self._shown = _bars_wanted.get()
        self._started = time.monotonic()
        self._last_line = self._started

    def __enter__(self) -> "ProgressBar":
        self._token = _bars_wanted.set(False)
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._bar = _Tqdm(
            desc=self._label,
            total=self._total,
            initial=self._done,
            bar_format="{l_bar}{bar:20}| {remaining} left{postfix}",
            disable=not (self._shown and (in_notebook or sys.stderr.isatty())),
            delay=1 if in_notebook else 0,  # There, even a bar that is wiped leaves an empty line.
            leave=False,
            miniters=0,
            smoothing=0,
        )
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _bars_wanted.reset(self._token)
        self._bar.close()
        if self._shown and error is None:
            seconds = time.monotonic() - self._started
            if seconds >= 1:
                notice(f"{self._label}: {self._detail or 'done'} in {duration(seconds)}")

    def advance(self, amount: float = 1) -> None:
        self.update(self._done + amount)

    def update(self, done: float, detail: str = "") -> None:
        self._done = min(done, self._total)
        self._detail = detail
        if not self._bar.disable:
            self._bar.postfix = detail
            self._bar.update(self._done - self._bar.n)
        elif self._shown:
            self._print_line_if_due()

    def _print_line_if_due(self) -> None:
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        speed = (self._done - self._done_at_start) / (now - self._started)
        left = f", about {duration((self._total - self._done) / speed)} left" if speed > 0 else ""
        progress = self._detail or f"{self._done / self._total:.0%}"
        notice(f"{self._label}: {progress}{left}")
        self._last_line = now
