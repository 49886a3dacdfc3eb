"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, tee
from pathlib import Path

from gramtune.data.readers.grid import HEADER_SEARCH_ROWS, blank, even_width, from_grid
from gramtune.data.readers.lines import lines
from gramtune.data.readers.table import BARE_NA, Row, Table, header_match
from gramtune.errors import InputError
from gramtune.studyfile.schema import ReadOptions

_WELL_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_LONGEST_CELL = 2**31 - 1
_INNER_CR = re.compile(r"\r(?![\r\n]*$)")
_HIDDEN_CR = "\ud800"  # No decoded text has this half of a surrogate pair.


def read_delimited(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    csv.field_size_limit(_LONGEST_CELL)
    separator = reading.separator or _separator(path, name, reading, needed)
    reading = reading.model_copy(update={"separator": separator})
    quoting = reading.quoting
    if quoting is None:
        quoting = separator != "\t" or _written_with_quoting(path, name, reading, needed)
    grid = _grid(path, name, reading, quoting)
    return from_grid(name, grid, reading, needed, padded=False, row_names=_has_row_names(path, name, reading))


def _has_row_names(path: Path, name: str, reading: ReadOptions) -> bool:
    """R's `write.table` begins each row with a quoted row name, and gives that column no name in the header."""
    top = [line for _, line in islice(lines(path, name, reading), 2)]
    if reading.columns or len(top) < 2 or not (top[0].startswith('"') and re.match(r'"\d+"', top[1])):
        return False
    header, first = (cells for _, cells in islice(_grid(path, name, reading, quoting=True), 2))
    return len(first) == len(header) + 1 and bool(first[-1])


def _grid(path: Path, name: str, reading: ReadOptions, quoting: bool) -> Iterator[Row]:
    assert reading.separator
    if not quoting:
        for number, line in _row_lines(path, name, reading):
            yield number, content.split(reading.separator) if (content := line.rstrip("\r\n")) else []
        return
    to_parse, parsed = tee(_csv_lines(path, name, reading))
    reader = csv.reader(to_parse, delimiter=reading.separator, strict=True)
    first_line = reading.skip_rows + 1
    quotes_strings = None
    try:
        for cells in reader:
            written = "".join(islice(parsed, reading.skip_rows + reader.line_num + 1 - first_line))
            if quotes_strings is None and len(cells) > 1:
                quotes_strings = all(f'"{cell}"' in written for cell in cells)
            row = [cell.replace(_HIDDEN_CR, "\r") for cell in cells]
            if quotes_strings and "NA" in cells and '"' in written:
                bare = next(csv.reader([written.replace('"NA"', '""')], delimiter=reading.separator))
                row = [BARE_NA if other == "NA" else cell for cell, other in zip(row, bare, strict=True)]
            yield first_line, row
            first_line = reading.skip_rows + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {first_line}: a quoted cell does not end where it should. Double the quotes inside "
            "it, or set `quoting = false` if quotes are ordinary characters in this file."
        ) from None


def _csv_lines(path: Path, name: str, reading: ReadOptions) -> Iterator[str]:
    """The csv module refuses a CR inside an unquoted cell, so it is hidden from it."""
    return (_INNER_CR.sub(_HIDDEN_CR, line) if "\r" in line else line for _, line in _row_lines(path, name, reading))


def _row_lines(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, str]]:
    """A CR inside a line does end a row if it comes first, or if the line has the separators of several rows."""
    separator = reading.separator or ""
    usual = 0
    for number, line in lines(path, name, reading):
        if "\r" in line and (line[0] == "\r" or 0 < 2 * usual <= line.count(separator)):
            yield from ((number, piece) for piece in re.findall(r"[^\r]*\r[\r\n]*|[^\r]+", line))
        else:
            usual = usual or (line.count(separator) if separator else 0)
            yield number, line


def _separator(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> str:
    """The separator under which some early row looks most like the header."""
    top = list(islice(_csv_lines(path, name, reading), HEADER_SEARCH_ROWS))

    def fit(separator: str) -> int:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in top]
        if reading.columns:
            return sum(len(cells) == len(reading.columns) for cells in rows)
        return max((header_match(cells, needed) for cells in rows), default=0)

    candidates = "\t,;|" if reading.format == "tsv" else ",;\t|"
    best = max(candidates, key=fit)
    headers = (line for line in top if not needed or not set(line).isdisjoint(candidates))
    return best if fit(best) else max(candidates, key=next(headers, "").count)


def _written_with_quoting(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> bool:
    """Tell a TSV whose writer quoted cells from one whose texts merely contain quotes."""

    def width(quoting: bool) -> int:
        return even_width(name, _grid(path, name, reading, quoting), reading, needed)

    stray = escaped = opened = False
    rows = wrapped = wrapped_with_comma = 0
    for _, cells in _grid(path, name, reading, quoting=False):
        rows += not blank(cells)
        if rows == 1 and len(cells) > 1 and not reading.columns and all(map(_WELL_QUOTED.fullmatch, cells)):
            return True  # The header is quoted.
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
