"""From the rows of a sheet or a delimited file to a table: finding the header, and what else is no data."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from gramtune.data.readers.table import NonText, Row, Table, header_match, name_key
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import ReadOptions

HEADER_SEARCH_ROWS = 30


def blank(cells: Iterable[str]) -> bool:
    return not any(map(str.strip, cells))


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
    width = len(named) + 1 if row_names else len(named)
    table.rows = _checked_rows(table, _without_further_headers(table, named, grid), padded, width)
    if padded or len(named) < len(columns):
        table.rows = _warning_of_stray_cells(name, table.rows, width)
    return table


def even_width(name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str]) -> int:
    """The number of columns, or 0 if the grid is no table. This serves to try out options, so it skips no header."""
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
    fits = [header_match(cells, needed) for _, cells in top]
    if needed and not any(fits):
        # A message will list the columns, so take the first row that is no title. A title has just one cell.
        fits = [not blank(cells[1:]) for _, cells in top]
    at = fits.index(max(fits))
    line, cells = top[at]
    if at:
        warn(f"{name}: line {line} is taken as the header, and what stands above it as a title.")
    if not padded and len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
        warn(f"{name} has a space after each separator. It is dropped from labels, but stays part of the texts.")
    return [clean(cell).strip() for cell in cells], chain(top[at + 1 :], grid)


def _named(columns: Sequence[str]) -> Sequence[str]:
    """The columns up to the last that has a name."""
    end = len(columns)
    while end and not columns[end - 1]:
        end -= 1
    return columns[:end]


def _warning_of_stray_cells(name: str, rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Pass the rows on, and warn at their end if some had cells beyond the first `width`."""
    stray = []
    for line, cells in rows:
        if not blank(cells[width:]):
            stray.append(line)
        yield line, cells
    if stray:
        warn(
            f"{name}: {len(stray):,} rows, the first on line {stray[0]}, have cells in the last columns, which have "
            "no name and are not read. If a separator inside a text caused that, put the text in quotes. To read "
            "those columns, name them in the header, or set `skip_rows = 1` and list all names as `columns` under "
            "[data]."
        )


def _without_further_headers(table: Table, header: Sequence[str], grid: Iterator[Row]) -> Iterator[Row]:
    """Skip the repeated headers of joined files, and the rows of questions and `ImportId`s of a Qualtrics export."""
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
            # A quick test of the lengths rules out most rows.
            and len(cells[len(keys) - 1]) < len(keys[-1]) + 10
            and len(cells[0]) < len(keys[0]) + 10
            and all(name_key(cell.lstrip("\ufeff").strip('"')) == key for cell, key in zip(cells, keys, strict=False))
        )
        if is_header:
            table.note_skipped(line, "a repeat of the header")
        else:
            yield line, cells


def _checked_rows(table: Table, grid: Iterator[Row], padded: bool, width: int) -> Iterator[Row]:
    """Skip blank rows, refuse ragged ones, and clean the cells.

    The first `width` columns have names. A row may fill later cells only if it is as long as the header.
    """
    skipped_an_empty_text = False
    is_first = True
    for line, cells in grid:
        is_one_empty_text = width == 1 and len(cells) == 1
        if blank(cells) and not is_one_empty_text:
            skipped_an_empty_text = width == 1
            continue
        if skipped_an_empty_text:
            warn(f'{table.name} has one column, and its blank lines are skipped. Write an empty text as "".')
        is_ragged = len(cells) < width or (len(cells) != len(table.columns) and not blank(cells[width:]))
        if is_ragged and not padded:
            raise InputError(
                f"{table.name}, line {line}: {len(cells)} cells, but there are {len(table.columns)} columns "
                f"({quoted(table.columns)}). {_ragged_row_advice(len(cells), width, is_first, grid)}"
            )
        is_first = False
        filled = [cell if isinstance(cell, NonText) else clean(cell) for cell in cells]
        yield line, filled + [""] * (len(table.columns) - len(cells))


def _ragged_row_advice(length: int, width: int, is_first: bool, later: Iterator[Row]) -> str:
    if is_first and length == width + 1 and all(len(cells) == length for _, cells in islice(later, 5) if cells):
        return (
            "The header seems to lack a name, as when R writes row names. Add one, or set `skip_rows = 1` and list all "
            "names as `columns` under [data]. Otherwise, a cell that holds the separator needs quotes around it."
        )
    return (
        "Fix the row; a text that holds the separator needs quotes around it. If the whole file is misread, set "
        "`separator` or `quoting` under [data] (or --separator, --quoting or --no-quoting)."
    )
