"""Cells that hold dates, in the ways that people and programs write them."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import Cells, label_key
from gramtune.errors import InputError

_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)(.*)")
_DIGITS_ALONE = re.compile(r"(1[6-9]\d\d|2[01]\d\d)(0[1-9]|1[0-2])?(?:(\d\d)(\d{6})?)?")
_UNIX_TIME = re.compile(r"(\d{9,10})(?:(?:\d{3}){0,3}|\.\d+)")
# pandas would take what a cell such as "March 3" or "10:30" leaves out from the calendar's start, or from today.
_HAS_A_YEAR = re.compile(r"(?<![\d+:])(1[6-9]|2[01])\d\d(?!\d)|^\d{8}T|^\d\d?[ -][A-Za-z]{3}[ -]\d\d(?![\d:])")
_CURE = "Write the dates with the year first, as in 2024-12-31 or 2024-12-31 18:30."


def day_comes_first(files: Sequence[Cells], column: str) -> bool:
    """The one order of day and month that suits all cells such as 31/12/2024 in these files."""
    places: dict[str, str] = {}
    fields = set()
    for cells in files:
        for row, cell in enumerate(cells.columns.get(column, ())):
            if match := _YEAR_LAST.fullmatch(cell.strip()):
                first = int(match[1])
                second = int(match[3])
                fields.add((first, match[4]))
                # Those who write dates with points put the day first.
                order = "month" if second > 12 else "day" if first > 12 or match[2] == "." else "either"
                if first != second and order not in places:
                    places[order] = f"{cells.where(row, column)}: {cell!r}"
    if "day" in places and "month" in places:
        raise InputError(f"{places['day']} has the day first, but {places['month']} has the month first. {_CURE}")
    if list(places) == ["either"]:
        raise InputError(f"{places['either']} may have the day or the month first, and no other row tells. {_CURE}")
    if places and len({year for _, year in fields if len(year) == 2}) > max(len({first for first, _ in fields}), 5):
        raise InputError(f"{next(iter(places.values()))} may have the year first or last. {_CURE}")
    return "day" in places


def dates(cells: Cells, column: str, day_first: bool) -> Array:
    """The column in seconds of UTC, which is also the zone of a cell that names none."""
    moments = as_dates(cells.labels(column).tolist(), day_first)
    if np.isnat(moments).any():
        cells.refuse(np.isnat(moments), column, f"is not a date, and `date` needs one in every row. {_CURE}")
    return moments


def as_dates(cells: Sequence[str], day_first: bool) -> Array:
    """NaT stands for a cell that is no date."""
    spelled = [_with_year_first(cell, day_first) for cell in cells]
    moments = np.full(len(cells), "NaT", "datetime64[s]")
    if not any(spelled):
        return moments
    import pandas  # It is slow to import, and most studies do without it.

    with warnings.catch_warnings(action="ignore"):
        for format in ("ISO8601", "%a %b %d %H:%M:%S %z %Y", "mixed"):  # The last reads them all, but slowly.
            rows = np.flatnonzero(np.isnat(moments))
            parsed = pandas.to_datetime([spelled[row] for row in rows], format=format, errors="coerce", utc=True)
            moments[rows] = parsed.tz_localize(None).to_numpy()
    return moments


def _with_year_first(cell: str, day_first: bool) -> str:
    """The cell in a spelling that has one reading, or empty if it is evidently no date."""
    if match := _YEAR_LAST.fullmatch(cell):
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        century = "" if len(match[4]) == 4 else "20" if match[4] < "69" else "19"
        return f"{century}{match[4]}-{month:0>2}-{day:0>2}{match[5]}" if int(month) <= 12 else ""
    if match := _UNIX_TIME.fullmatch(cell):
        return str(np.datetime64(int(match[1]), "s"))
    if (match := _DIGITS_ALONE.fullmatch(label_key(cell))) and (match[2] or not match[3]):
        return f"{match[1]}{match[2] or '01'}{match[3] or '01'}T{match[4] or '000000'}"
    is_number = re.fullmatch(r"[-+]?\d*[.,]?\d*", cell)
    return cell if _HAS_A_YEAR.search(cell) and not is_number else ""
