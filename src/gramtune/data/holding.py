"""Keeping a table's rows in memory, so that several steps can go through them after one parse."""

from collections.abc import Iterator, Sequence

from gramtune.data.readers.table import ABSENT, Gathered, NonText, Row, Table

_MOST_OTHER_COLUMNS = 100


def hold_rows(table: Table, required: Sequence[str], optional: Sequence[str]) -> None:
    """Replace the table's stream of rows by a list.

    The named columns and those of `where` are kept whole. Of the others, only the first hundred are kept, and each
    only until it shows a cell that is no text: JSON and Parquet may hold images or vectors there.
    """
    wanted = {table.place(name) for name in (*required, *table.reading.where)}
    wanted |= {place for place in map(table.find, optional) if place is not None}
    others = [place for place, name in enumerate(table.columns) if name and place not in wanted]
    table.rows = list(_light_rows(table, wanted, others[:_MOST_OTHER_COLUMNS]))


def _light_rows(table: Table, wanted: set[int], others: list[int]) -> Iterator[Row]:
    blank_row = [""] * len(table.columns)
    for line, cells in table.rows:
        if isinstance(cells, list):  # The reader has already converted every cell.
            yield line, cells
            continue
        kept = blank_row.copy()
        for place in (*wanted, *others):
            cell = cells[place]
            kept[place] = cell
            if place not in wanted and _is_heavy(cell):
                others.remove(place)
                blank_row[place] = cell  # It marks the column as one of no texts in all later rows.
        yield line, kept


def _is_heavy(cell: str) -> bool:
    if not isinstance(cell, NonText) or cell is ABSENT:
        return False
    value = getattr(cell, "value", None)
    return not isinstance(value, Gathered) or isinstance(value[0], list | dict)
