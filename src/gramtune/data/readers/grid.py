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
    named = _named(columns)
    table = Table(name, ["", *columns] if row_names else columns, iter(()), reading)
    table.rows = _checked_rows(table, _without_further_headers(table, named, grid), padded, len(named) + row_names)
    if padded or len(named) < len(columns):
        table.rows = _naming_stray_cells(name, table.rows, len(named) + row_names)
    return table


def even_width(name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str]) -> int:
    """The number of columns, or 0 if the grid is no table. It is for trying a reading, so it names no skipped row."""
    try:
        columns, grid = _find_header(name, grid, reading, needed, padded=False)
        for _ in _checked_rows(Table(name, columns, grid), grid, False, len(_named(columns))):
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
    # Where no row has a needed name, a message lists the columns. A title would have just one cell.
    fits = [header_match(cells, needed) for _, cells in top]
    fits = fits if any(fits) or not needed else [not blank(cells[1:]) for _, cells in top]
    at = fits.index(max(fits))
    line, cells = top[at]
    if at:
        warn(f"{name}: line {line} is taken as the header, and what stands above it as a title.")
    if not padded and len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
        warn(f"{name} has a space after each separator. It is dropped from labels, but stays part of the texts.")
    return [clean(cell).strip() for cell in cells], chain(top[at + 1 :], grid)


def _named(columns: Sequence[str]) -> Sequence[str]:
    """Up to the last that has a name."""
    return columns[: max((at for at, name in enumerate(columns, 1) if name), default=0)]


def _naming_stray_cells(name: str, rows: Iterator[Row], width: int) -> Iterator[Row]:
    stray = []
    for line, cells in rows:
        if not blank(cells[width:]):
            stray.append(line)
        yield line, cells
    if stray:
        warn(
            f"{name}: {len(stray):,} rows, the first on line {stray[0]}, have cells under the last columns, which have "
            "no name and are not read. If a text was cut at a separator there, mend the row. To read those columns, "
            "name them in the header, or give all names as `columns`, with `skip_rows = 1`."
        )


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


def _checked_rows(table: Table, grid: Iterator[Row], padded: bool, width: int) -> Iterator[Row]:
    """The first `width` columns are the table's own. A row may fill those after them only if it fits the header."""
    gap = False
    is_first = True
    for line, cells in grid:
        if blank(cells) and not (width == len(cells) == 1):
            gap = width == 1
            continue
        if gap:
            warn(f'{table.name} has one column, and its blank lines are skipped. Write an empty text as "".')
        is_ragged = len(cells) < width or (len(cells) != len(table.columns) and not blank(cells[width:]))
        if is_ragged and not padded:
            raise InputError(
                f"{table.name}, line {line}: {len(cells)} cells, but there are {len(table.columns)} columns "
                f"({quoted(table.columns)}). {_cure(len(cells), width, is_first, grid)}"
            )
        is_first = False
        filled = [cell if isinstance(cell, NonText) else clean(cell) for cell in cells]
        yield line, filled + [""] * (len(table.columns) - len(cells))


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
