"""CSV, TSV and plain text."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

from gramtune.data.table import HEADER_SEARCH_ROWS, Row, Table, blank, clean, from_grid, header_match
from gramtune.errors import InputError
from gramtune.studyfile.schema import ReadOptions

COMPRESSED: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WELL_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_LONGEST_CELL = 2**31 - 1


def lines(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text file after `skip_rows`, each with its line end."""
    try:
        with COMPRESSED.get(path.suffix.lower(), open)(path, "rt", encoding=reading.encoding) as file:
            for number, line in islice(enumerate(file, 1), reading.skip_rows, None):
                yield number, line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise InputError(
            f"{name} is not {reading.encoding} text. Save it as UTF-8, or set `encoding` "
            '(Excel writes "cp1252" or "utf-16").'
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{name} cannot be read ({error}). Check that it is complete, and check its suffix.") from None


def read_text(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """One document a line, blank ones included, so that output rows line up with input lines."""
    rows = ((number, [clean(line.removesuffix("\n"))]) for number, line in lines(path, name, reading))
    return Table(name, list(needed[:1]) or ["text"], rows, reading)


def read_delimited(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    csv.field_size_limit(_LONGEST_CELL)
    separator = reading.separator or _separator(path, name, reading, needed)
    reading = reading.model_copy(update={"separator": separator})
    quoting = reading.quoting
    if quoting is None:
        quoting = separator != "\t" or _written_with_quoting(path, name, reading, needed)
    return from_grid(name, _grid(path, name, reading, quoting), reading, needed, padded=False)


def _grid(path: Path, name: str, reading: ReadOptions, quoting: bool) -> Iterator[Row]:
    assert reading.separator
    if not quoting:
        for number, line in lines(path, name, reading):
            yield number, [] if line == "\n" else line.removesuffix("\n").split(reading.separator)
        return
    reader = csv.reader((line for _, line in lines(path, name, reading)), delimiter=reading.separator, strict=True)
    first_line = reading.skip_rows + 1
    try:
        for cells in reader:
            yield first_line, cells
            first_line = reading.skip_rows + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {first_line}: a quoted cell does not end where it should. Double the quotes inside "
            "it, or set `quoting = false` if quotes are ordinary characters in this file."
        ) from None


def _separator(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> str:
    """The separator under which some early row looks most like the header."""
    top = [line for _, line in islice(lines(path, name, reading), HEADER_SEARCH_ROWS)]

    def fit(separator: str) -> int:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in top]
        if reading.columns:
            return sum(len(cells) == len(reading.columns) for cells in rows)
        return max((header_match(cells, needed) for cells in rows), default=0)

    candidates = "\t,;|" if reading.format == "tsv" else ",;\t|"
    best = max(candidates, key=fit)
    return best if fit(best) else max(candidates, key="".join(top[:1]).count)


def _written_with_quoting(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> bool:
    """Tell a TSV whose writer quoted cells from one whose texts merely contain quotes."""

    def width(quoting: bool) -> int:
        """The number of columns under that reading, or 0 if it fails."""
        with suppress(InputError):
            table = from_grid(name, _grid(path, name, reading, quoting), reading, needed, padded=False)
            for _ in table.rows:
                pass
            return len(table.columns)
        return 0

    stray = escaped = opened = False
    rows = wrapped = wrapped_with_comma = 0
    for _, cells in _grid(path, name, reading, quoting=False):
        rows += not blank(cells)
        for cell in (cell for cell in cells if '"' in cell):
            opened |= cell.startswith('"')
            if not _WELL_QUOTED.fullmatch(cell):
                stray = True
            elif not reading.columns and rows <= HEADER_SEARCH_ROWS and header_match([cell[1:-1]], needed):
                return True
            else:
                escaped |= '"' in cell[1:-1] or cell == '""'
                wrapped += 1
                wrapped_with_comma += "," in cell or ";" in cell

    if not opened:
        return False
    if not (literal_width := width(quoting=False)):
        return width(quoting=True) > 0
    if stray:
        # Without tabs to count, a cell of several lines looks just like rows with stray quotes.
        ambiguous = literal_width == 1 and width(quoting=True) > 0
    elif escaped:
        return True
    else:
        # Writers quote either every text or, as Excel does, those with a comma.
        ambiguous = wrapped >= rows - 1 or wrapped == wrapped_with_comma
    if ambiguous:
        raise InputError(
            f"{name} has cells in quotes, and it is unclear whether the quotes belong to the texts. "
            "Set `quoting = true` if they do not, or `quoting = false` if they do."
        )
    return False
