"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, tee
from pathlib import Path

from gramtune.data.readers.grid import HEADER_SEARCH_ROWS, blank, even_width, from_grid
from gramtune.data.readers.lines import lines
from gramtune.data.readers.table import UNQUOTED_NA, Row, Table, header_match
from gramtune.runtime.errors import InputError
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
    (_, header), (_, first_row) = islice(_grid(path, name, reading, quoting=True), 2)
    return len(first_row) == len(header) + 1 and bool(first_row[-1])


def _grid(path: Path, name: str, reading: ReadOptions, quoting: bool) -> Iterator[Row]:
    """The rows of the file, among them the header, before any check."""
    assert reading.separator
    if not quoting:
        for number, line in _row_lines(path, name, reading):
            content = line.rstrip("\r\n")
            yield number, content.split(reading.separator) if content else []
        return
    to_parse, parsed = tee(_csv_lines(path, name, reading))
    reader = csv.reader(to_parse, delimiter=reading.separator, strict=True)
    first_line = reading.skip_rows + 1
    quotes_strings = None  # whether the file's writer quotes every string, as R does; the header tells
    try:
        for cells in reader:
            written = "".join(islice(parsed, reading.skip_rows + reader.line_num + 1 - first_line))
            if quotes_strings is None and len(cells) > 1:
                quotes_strings = all(f'"{cell}"' in written for cell in cells)
            row = [cell.replace(_HIDDEN_CR, "\r") for cell in cells]
            if quotes_strings and "NA" in cells and '"' in written:
                # Once every quoted "NA" is emptied, an NA that is left had no quotes.
                emptied = next(csv.reader([written.replace('"NA"', '""')], delimiter=reading.separator))
                row = [UNQUOTED_NA if other == "NA" else cell for cell, other in zip(row, emptied, strict=True)]
            yield first_line, row
            first_line = reading.skip_rows + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {first_line}: a quoted cell does not end where it should. Double the quotes inside it. If "
            "quotes are ordinary characters in this file, set `quoting = false` under [data] (or --no-quoting)."
        ) from None


def _csv_lines(path: Path, name: str, reading: ReadOptions) -> Iterator[str]:
    """The lines with each inner CR hidden, since the csv module refuses one inside an unquoted cell."""
    return (_INNER_CR.sub(_HIDDEN_CR, line) if "\r" in line else line for _, line in _row_lines(path, name, reading))


def _row_lines(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, str]]:
    """The numbered lines, cut at an inner CR if a line begins with one or has the separators of several rows."""
    separator = reading.separator or ""
    usual = 0  # the number of separators in the first line that has any
    for number, line in lines(path, name, reading):
        if "\r" in line and (line[0] == "\r" or 0 < 2 * usual <= line.count(separator)):
            for piece in re.findall(r"[^\r]*\r[\r\n]*|[^\r]+", line):
                yield number, piece
        else:
            if separator and not usual:
                usual = line.count(separator)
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
    if fit(best):
        return best
    # No row names a needed column, so take the commonest candidate in the first line that could be a header.
    headers = (line for line in top if not needed or not set(line).isdisjoint(candidates))
    header = next(headers, "")
    return max(candidates, key=header.count)


def _written_with_quoting(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> bool:
    """Tell a TSV whose writer quoted cells from one whose texts merely contain quotes."""

    def width(quoting: bool) -> int:
        return even_width(name, _grid(path, name, reading, quoting), reading, needed)

    has_stray_quotes = False  # Some cell has a quote, but is not well quoted.
    has_escaped_quotes = False
    has_opening_quote = False
    rows = 0
    quoted_cells = 0
    quoted_cells_with_comma = 0
    for _, cells in _grid(path, name, reading, quoting=False):
        if not blank(cells):
            rows += 1
        if rows == 1 and len(cells) > 1 and not reading.columns and all(map(_WELL_QUOTED.fullmatch, cells)):
            return True  # The header is quoted.
        for cell in cells:
            if '"' not in cell:
                continue
            has_opening_quote |= cell.startswith('"')
            if not _WELL_QUOTED.fullmatch(cell):
                has_stray_quotes = True
            elif not reading.columns and rows <= HEADER_SEARCH_ROWS and header_match([cell[1:-1]], needed):
                return True  # The name of a needed column is quoted.
            else:
                has_escaped_quotes |= '"' in cell[1:-1] or cell == '""'
                quoted_cells += 1
                if "," in cell or ";" in cell:
                    quoted_cells_with_comma += 1

    if not has_opening_quote:
        return False
    literal_width = width(quoting=False)
    if not literal_width:
        return width(quoting=True) > 0
    if has_stray_quotes:
        # Without tabs to count, a cell of several lines looks just like rows with stray quotes.
        ambiguous = literal_width == 1 and width(quoting=True) > 0
    elif has_escaped_quotes:
        return True
    else:
        # Writers quote either every text or, as Excel does, the texts with a comma.
        ambiguous = quoted_cells >= rows - 1 or quoted_cells == quoted_cells_with_comma
    if ambiguous:
        raise InputError(
            f"{name} has cells in quotes, and it is unclear whether the quotes belong to the texts. If they only "
            "enclose the cells, set `quoting = true` under [data] (or --quoting). If they belong to the texts, set "
            "`quoting = false` (or --no-quoting)."
        )
    return False
