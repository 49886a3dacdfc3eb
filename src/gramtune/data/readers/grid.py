"""From the rows of a sheet or a delimited file to a table: finding the header, and what else is no data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from gramtune.data.readers.table import NonText, Row, Table, clean, header_match, name_key
from gramtune.errors import InputError, quoted, warn
from gramtune.studyfile.schema import ReadOptions

HEADER_SEARCH_ROWS = 30


def blank(cells: Iterable[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def from_grid(
    name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str], padded: bool, row_names: bool = False
) -> Table:
    """Find the header, skip blank rows and further headers, and refuse ragged rows.

    If `padded`, a short row just leaves out empty cells. With `row_names`, the header leaves out the first column.
    """
    columns, grid = _find_header(name, grid, reading, needed, padded)
    if row_names:
        warn(f"{name}: the header is one name short, so the first column is taken as R's row names.")
    table = Table(name, ["", *columns] if row_names else columns, iter(()), reading)
    table.rows = _checked_rows(table, _without_further_headers(table, columns, grid), padded)
    return table


def even_width(name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str]) -> int:
    """The number of columns, or 0 if the grid is no table. It is for trying a reading, so it names no skipped row."""
    try:
        columns, grid = _find_header(name, grid, reading, needed, padded=False)
        for _ in _checked_rows(Table(name, columns, grid), grid, padded=False):
            pass
    except InputError:
        return 0
    return len(columns)


def _find_header(
    name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str], padded: bool
) -> tuple[list[str], Iterator[Row]]:
    """The names of the columns, and the rows below them."""
    if reading.columns:
        return list(reading.columns), grid
    top: list[Row] = []
    for row in islice((row for row in grid if not blank(row[1])), HEADER_SEARCH_ROWS):
        top.append(row)
        if header_match(row[1], needed) == len(set(needed)):
            break
    if not top:
        raise InputError(f"{name} is empty; it needs a header and at least one row.")
    at = max(range(len(top)), key=lambda at: header_match(top[at][1], needed))
    line, cells = top[at]
    if at:
        warn(f"{name}: line {line} is taken as the header, and what stands above it as a title.")
    if not padded and len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
        warn(f"{name} has a space after each separator. It is dropped from labels, but stays part of the texts.")
    columns = [clean(cell).strip() for cell in cells]
    while not columns[-1]:
        columns.pop()
    return columns, chain(top[at + 1 :], grid)


def _without_further_headers(table: Table, header: Sequence[str], grid: Iterator[Row]) -> Iterator[Row]:
    """Joined files repeat their header. A Qualtrics export has a row of questions, and then a row of `ImportId`s."""
    top = list(islice(grid, 2))
    for at, (_, cells) in enumerate(top):
        if not blank(cells) and all(cell.startswith('{"ImportId":') for cell in cells if cell):
            for line, _ in top[: at + 1]:
                table.note_skipped(line, "a survey's further header")
            del top[: at + 1]
            break

    keys = list(map(name_key, header))
    # With one column, a text could well be the same word as the header.
    several = sum(map(bool, keys)) > 1
    for line, cells in chain(top, grid):
        is_header = (
            several
            and len(cells) >= len(keys)
            and len(cells[len(keys) - 1]) < len(keys[-1]) + 10
            and all(name_key(cell.lstrip("\ufeff").strip('"')) == key for cell, key in zip(cells, keys, strict=False))
        )
        if is_header:
            table.note_skipped(line, "a repeat of the header")
        else:
            yield line, cells


def _checked_rows(table: Table, grid: Iterator[Row], padded: bool) -> Iterator[Row]:
    width, gap, is_first = len(table.columns), False, True
    for line, cells in grid:
        if blank(cells) and not (width == len(cells) == 1):
            gap = width == 1
            continue
        if gap:
            warn(f'{table.name} has one column, and its blank lines are skipped. Write an empty text as "".')
        if (len(cells) < width and not padded) or not blank(cells[width:]):
            raise InputError(
                f"{table.name}, line {line}: {len(cells)} cells, but there are {width} columns "
                f"({quoted(table.columns)}). {_cure(len(cells), width, is_first, grid)}"
            )
        is_first = False
        filled = [cell if isinstance(cell, NonText) else clean(cell) for cell in cells[:width]]
        yield line, filled + [""] * (width - len(cells))


def _cure(length: int, width: int, is_first: bool, later: Iterator[Row]) -> str:
    if is_first and length == width + 1 and all(len(cells) == length for _, cells in islice(later, 5) if cells):
        return (
            "The header seems to lack a name, as when R writes row names. Add one, or set `skip_rows = 1` and give "
            "all the names as `columns`. Otherwise, a cell that holds the separator needs quotes around it."
        )
    return (
        "Fix the row; a text that holds the separator needs quotes around it. "
        "If the whole file is misread, set `separator` or `quoting`."
    )
