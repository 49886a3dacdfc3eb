"""Notices and progress on standard error: bars on a terminal and in a notebook, plain lines elsewhere."""

import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_REDRAWS = 0.1
_NOTEBOOK_BAR_WIDTH = 20
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_warnings_given: set[str] = set()
_bars_wanted = ContextVar("bars_wanted", default=False)
_open_bars: list[Progress] = []


def printable(text: str) -> str:
    """Spell out control characters and direction overrides, which would otherwise steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: _escaped(ord(match[0])), text)


def _escaped(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """The lines of a table in plain text."""
    lines = [[printable(str(cell)).replace("\n", "↵").replace("\t", "⇥") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        "".join(f"  {set_cell_size(cell, width)}" for cell, width in zip(cells, widths, strict=True)) for cells in lines
    )
    return "".join(f"{line.rstrip()}\n" for line in padded)


def figure(value: float, decimals: int = 3, size: float | None = None, sign: str = "") -> str:
    """A score with so many decimals, or with more if it is small. It is written like a number of `size`, if given."""
    size = abs(value) if size is None else size
    if not math.isfinite(size) or size >= 1e9 or 0 < size < 1e-5:
        return f"{value:{sign}.{decimals - 1}e}"
    places = (
        decimals - 2
        if size >= 10
        else decimals
        if size >= 0.01 or not size
        else decimals - 2 - math.floor(math.log10(size))
    )
    return f"{value:{sign}z.{places}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def notice(message: str) -> None:
    if _open_bars:
        _open_bars[-1].console.out(printable(message), highlight=False)
    else:
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Warn once, however many variants or folds meet the same thing."""
    if message not in _warnings_given:
        _warnings_given.add(message)
        notice(f"Warning: {message}")


@contextmanager
def progress_scope(bars: bool = True) -> Iterator[None]:
    """Wrap one command: progress bars are shown inside it, and warnings of earlier commands may be given again."""
    _warnings_given.clear()
    token = _bars_wanted.set(bars)
    try:
        yield
    finally:
        _bars_wanted.reset(token)


class ProgressBar:
    """The progress of one step, with the time left. It shows only in a `progress_scope`, and not inside another bar."""

    def __init__(self, label: str, total: float, done: float = 0) -> None:
        self._label, self._total = printable(label), max(total, 1)
        self._done = self._done_at_start = done
        self._detail = ""
        self._shown = _bars_wanted.get()
        self._bar: Progress | None = None
        self._notebook_line: _NotebookLine | None = None
        self._started = self._drawn = time.monotonic()

    def __enter__(self) -> "ProgressBar":
        self._token = _bars_wanted.set(False)
        if self._shown and type(sys.stderr).__module__.startswith("ipykernel"):
            self._notebook_line = _NotebookLine()
        elif self._shown and sys.stderr.isatty():
            # `update` redraws the bar, because rich's own drawing thread would not be safe when the workers fork.
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(),
                TextColumn("{task.fields[detail]}", markup=False),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
                speed_estimate_period=3600,
            )
            self._task = self._bar.add_task(self._label, total=self._total, completed=int(self._done), detail="")
            self._bar.start()
            _open_bars.append(self._bar)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _bars_wanted.reset(self._token)
        if self._bar:
            _open_bars.pop().stop()
        seconds = time.monotonic() - self._started
        if self._shown and error is None and seconds >= 1:
            show = self._notebook_line.show if self._notebook_line else notice
            show(f"{self._label}: {self._detail or 'done'} in {duration(seconds)}")

    def advance(self, amount: float = 1) -> None:
        self.update(self._done + amount)

    def update(self, done: float, detail: str = "") -> None:
        self._done, self._detail = done, detail
        now = time.monotonic()
        if self._bar and now - self._drawn >= _SECONDS_BETWEEN_REDRAWS:
            self._bar.update(self._task, completed=done, detail=detail, refresh=True)
            self._drawn = now
        elif self._notebook_line and now - self._drawn >= 1:
            filled = round(_NOTEBOOK_BAR_WIDTH * min(done / self._total, 1))
            self._notebook_line.show(f"{'█' * filled}{'░' * (_NOTEBOOK_BAR_WIDTH - filled)} {self._status(now)}")
            self._drawn = now
        elif self._shown and not self._bar and now - self._drawn >= _SECONDS_BETWEEN_LINES:
            notice(self._status(now))
            self._drawn = now

    def _status(self, now: float) -> str:
        speed = (self._done - self._done_at_start) / (now - self._started)
        left = f", about {duration(max(self._total - self._done, 0) / speed)} left" if speed > 0 else ""
        return f"{self._label}: {self._detail or f'{self._done / self._total:.0%}'}{left}"


class _NotebookLine:
    """One line of a notebook's output, which is rewritten in place."""

    def __init__(self) -> None:
        self._display: Any = None

    def show(self, text: str) -> None:
        if self._display:
            self._display.update({"text/plain": text}, raw=True)
        else:
            self._display = import_module("IPython.display").display({"text/plain": text}, raw=True, display_id=True)
