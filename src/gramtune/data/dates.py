"""Cells that hold dates, in the ways that people and programs write them."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from gramtune.data.cells import Cells
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError

_YEAR_LAST = re.compile(r"(?P<first>\d\d?)([./-]) ?(?P<second>\d\d?)\2 ?(?P<year>\d{4}|\d\d)(?!\d)(?P<rest>.*)")
_DIGITS_ALONE = re.compile(r"(?P<year>1[6-9]\d\d|2[01]\d\d)(?P<month>0[1-9]|1[0-2])?(?:(?P<day>\d\d)(?P<time>\d{6})?)?")
_UNIX_TIME = re.compile(r"(\d{9,10})(?:(?:\d{3}){0,3}|\.\d+)")
# pandas would take what a cell such as "March 3" or "10:30" leaves out from the calendar's start, or from today.
_HAS_A_YEAR = re.compile(r"(?<![\d+:])(1[6-9]|2[01])\d\d(?!\d)|^\d{8}T|^\d\d?[ -][A-Za-z]{3}[ -]\d\d(?![\d:])")
_ADVICE = "Write the dates with the year first, as in 2024-12-31 or 2024-12-31 18:30."


def day_comes_first(files: Sequence[Cells], column: str) -> bool:
    """Whether cells such as 31/12/2024 in these files have the day first. Raises an `InputError` if that is unclear."""
    examples: dict[str, str] = {}  # the first cell that has the "day" first, the "month", or possibly "either"
    first_fields = set()
    short_years = set()
    for cells in files:
        for row, cell in enumerate(cells.columns.get(column, ())):
            match = _YEAR_LAST.fullmatch(cell.strip())
            if not match:
                continue
            first = int(match["first"])
            second = int(match["second"])
            first_fields.add(first)
            if len(match["year"]) == 2:
                short_years.add(match["year"])
            order = _leading_field(first, second, separator=match[2])
            if first != second and order not in examples:
                examples[order] = f"{cells.where(row, column)}: {cell!r}"

    if "day" in examples and "month" in examples:
        raise InputError(f"{examples['day']} has the day first, but {examples['month']} has the month first. {_ADVICE}")
    if list(examples) == ["either"]:
        raise InputError(f"{examples['either']} may have the day or the month first, and no other row tells. {_ADVICE}")
    # If the last field varies more than the first, it may be the day, as in 24/12/31.
    if examples and len(short_years) > max(len(first_fields), 5):
        raise InputError(f"{next(iter(examples.values()))} may have the year first or last. {_ADVICE}")
    return "day" in examples


def _leading_field(first: int, second: int, separator: str) -> str:
    if second > 12:
        return "month"
    if first > 12 or separator == ".":  # Those who write dates with points put the day first.
        return "day"
    return "either"


def dates(cells: Cells, column: str, day_first: bool) -> Array:
    """The column in seconds of UTC, which is also the zone of a cell that names none."""
    moments = as_dates(cells.labels(column).tolist(), day_first)
    if np.isnat(moments).any():
        cells.refuse(np.isnat(moments), column, f"is not a date, and `date` needs one in every row. {_ADVICE}")
    return moments


def as_dates(cells: Sequence[str], day_first: bool) -> Array:
    """The cells as moments in UTC, with NaT for a cell that is no date."""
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
        day = match["first" if day_first else "second"]
        month = match["second" if day_first else "first"]
        year = match["year"]
        if len(year) == 2:
            year = ("20" if year < "69" else "19") + year
        return f"{year}-{month:0>2}-{day:0>2}{match['rest']}" if int(month) <= 12 else ""
    if match := _UNIX_TIME.fullmatch(cell):
        return str(np.datetime64(int(match[1]), "s"))
    match = _DIGITS_ALONE.fullmatch(label_key(cell))
    if match and (match["month"] or not match["day"]):
        return f"{match['year']}{match['month'] or '01'}{match['day'] or '01'}T{match['time'] or '000000'}"
    is_number = re.fullmatch(r"[-+]?\d*[.,]?\d*", cell)
    return cell if _HAS_A_YEAR.search(cell) and not is_number else ""
