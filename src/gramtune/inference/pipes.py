"""Reading a pipe whose writer waits for answers.

The readers look ahead, and open their file several times. So whatever has arrived is cut after its last whole row, and
is written to a small file of its own, below a copy of the header.
"""

import os
import re
import select
import stat
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from gramtune.console import notice
from gramtune.data.readers.formats import open_table
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import ReadOptions

_PAUSE_SECONDS = 0.2
_LONGEST_START_SECONDS = 1
_BLOCK_BYTES = 2**19
_LONGEST_ROW_BYTES = 2**22
_WHOLE_LINES = re.compile(rb"(?s)(?:.*\n)?")
_NUMBERS_AND_IDS = re.compile(r"\(id .*?\)|\d[\d,]*")


class RowLayout(NamedTuple):
    """Where a stream may be cut.

    Attributes:
        reading: the keys with which to read each piece.
        head_lines: how many of the first lines are a title or the header.
        whole_rows: matches as many whole rows as there are.
        stops_at_quotes: whether only the whole input can tell what a quote at the start of a cell means.
    """

    reading: ReadOptions
    head_lines: int
    whole_rows: re.Pattern[bytes] = _WHOLE_LINES
    stops_at_quotes: bool = False


def may_stay_open(stream: IO[bytes]) -> bool:
    """Whether the stream is a pipe, a socket or a terminal."""
    try:
        return not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:
        return False


def is_regular_file(stream: IO[Any]) -> bool:
    """Whether the stream is a file on disk, as standard output is after the shell's `> FILE`."""
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:
        return False


@contextmanager
def without_repeated_warnings() -> Iterator[None]:
    """Show only the first of the warnings that differ in no more than their numbers and ids.

    Every piece may raise the same warning. If nobody reads standard error, it would fill up and block the answers.
    """
    shown = set()
    show = warnings.showwarning

    def show_if_new(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        wording = _NUMBERS_AND_IDS.sub("", str(message))
        if wording not in shown:
            shown.add(wording)
            show(message, *arguments, **keywords)

    with warnings.catch_warnings():
        warnings.showwarning = show_if_new
        yield


def copy_start(stream: IO[bytes], copy: IO[bytes]) -> bool:
    """Copy from the stream until it pauses, but at most for a second. Returns whether it has ended."""
    block = os.read(stream.fileno(), _BLOCK_BYTES)
    deadline = time.monotonic() + _LONGEST_START_SECONDS
    while block:
        copy.write(block)
        # On Windows, `select` takes no pipes.
        has_more = os.name == "posix" and select.select([stream], [], [], _PAUSE_SECONDS)[0]
        if not has_more or time.monotonic() > deadline:
            return False
        block = os.read(stream.fileno(), _BLOCK_BYTES)
    return True


class Pipe:
    """A stream that is still open. `start` holds what has been read of it. Each method writes the file `path` anew."""

    def __init__(self, start: IO[bytes], stream: IO[bytes], path: Path, name: str) -> None:
        self.path = path
        self.name = name
        read_stream = partial(os.read, stream.fileno(), _BLOCK_BYTES)
        self._blocks = chain(iter(partial(start.read, _BLOCK_BYTES), b""), iter(read_stream, b""))
        self._pending = bytearray()

    def write_first_lines(self, count: int) -> bytes:
        """Wait for so many lines, and write and return them. They still count as unread."""
        while self._pending.count(b"\n") < count and (block := next(self._blocks, b"")):
            self._pending += block
        found = re.match(rb"(?:[^\n]*\n?){%d}" % count, self._pending)
        assert found
        lines = bytes(found[0])
        self.path.write_bytes(lines)
        return lines

    def write_the_rest(self, head: bytes = b"") -> None:
        """Wait for the end of the stream, and write `head` and all that is unread."""
        with self.path.open("wb") as file:
            file.writelines(chain([head, self._pending], self._blocks))

    def write_pieces(self, layout: RowLayout) -> Iterator[str]:
        """Write the whole rows as they arrive, at least once. Each time, yield the name of that piece for messages."""
        head = self.write_first_lines(layout.head_lines)
        del self._pending[: len(head)]
        name = self.name
        next_line = layout.head_lines + 1
        has_written = False
        for block in chain([b""], self._blocks):
            self._pending += block
            rows = self._take_whole_rows(layout)
            if rows.strip() or (rows and layout.reading.format == "text"):
                self.path.write_bytes(head + rows)
                has_written = True
                yield name
            next_line += rows.count(b"\n")
            name = f"{self.name} (where line {next_line:,} counts as line {layout.head_lines + 1})"
            if layout.stops_at_quotes and b"\n" in self._pending:
                notice(
                    f"Line {next_line:,} of {self.name} has a cell that begins with a quote. Whether quotes enclose "
                    "cells can only be told from the whole input, so the remaining predictions come when the input "
                    "ends. To get them at once, add --quoting or --no-quoting."
                )
                break
            if len(self._pending) > _LONGEST_ROW_BYTES:
                break
        if self._pending.strip() or (self._pending and layout.reading.format == "text") or not has_written:
            self.write_the_rest(head)
            yield name

    def _take_whole_rows(self, layout: RowLayout) -> bytes:
        found = layout.whole_rows.match(self._pending)
        assert found
        rows = bytes(found[0])
        del self._pending[: len(rows)]
        return rows


def row_layout(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> RowLayout | None:
    """The layout of a stream whose first lines are in `path`, or None if the stream can only be read whole."""
    if reading.where or b"\n".decode(reading.encoding, "replace") != "\n":
        return None
    if reading.format in ("text", "fasttext"):
        return RowLayout(reading, reading.skip_rows)
    if reading.format not in (None, "csv", "tsv", "json", "jsonl"):
        return None
    if reading.format in ("json", "jsonl") and path.read_bytes().rstrip()[-1:] != b"}":  # It may be one long array.
        return None
    with suppress(InputError):
        table = open_table(path, reading, needed, name)
        if table.reading.format in ("json", "jsonl"):
            return RowLayout(table.reading, reading.skip_rows)
        if all(table.find(column) is not None for column in needed):
            return _delimited_layout(table.reading)
    return None


def _delimited_layout(reading: ReadOptions) -> RowLayout | None:
    assert reading.separator
    head_lines = reading.skip_rows + (0 if reading.columns else 1)
    if reading.quoting is False:
        return RowLayout(reading, head_lines)
    if not reading.separator.isascii():
        return None
    separator = re.escape(reading.separator)
    stops_at_quotes = reading.quoting is None and reading.separator == "\t"
    cell = rf'(?!")[^{separator}\n]*+'
    if not stops_at_quotes:
        cell = rf'(?:"[^"]*+")*+{cell}'  # A doubled quote is like the end of one quotation and the start of the next.
    whole_rows = re.compile(rf"(?:(?:{cell})(?:{separator}(?:{cell}))*+\n)*+".encode())
    return RowLayout(reading, head_lines, whole_rows, stops_at_quotes)
