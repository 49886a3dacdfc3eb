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
_DIGITS_ALONE = re.compile(
    r"(?P<year>1[6-9]\d\d|2[01]\d\d)(?P<month>0[1-9]|1[0-2])?(?:(?P<day>\d\d)(?P<time>\d{2}|\d{4}|\d{6})?)?"
)
_WITH_HOUR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d")
_UNIX_SECONDS = re.compile(r"(1?\d{9})(?:\.\d+)?")
# Milliseconds, microseconds or nanoseconds. Those of years before 1983 look like 202403051430 or 240305143000.
_UNIX_FRACTIONS = re.compile(r"(1\d{9}|[4-9]\d{8})(?:\d{3}){1,3}(?:\.\d+)?")
# As in -0800 (PST), which e-mail and JavaScript write, or in +0000 UTC, which Go writes.
_ZONE_REMARK = re.compile(r"(?<=[+-]\d{4}) (\([^()]*\)|UTC|GMT)$")
_OFFSET_FROM_GMT = re.compile(r"(?i)(?:GMT|UTC?) ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?!\d)")
_ZONE_NAME = re.compile(r"\b(?!OCT|SEPT|SAT|AUGUST|GMT)[A-Z]{1,4}T\b")
# The names that e-mail allows (RFC 5322), and those of central Europe. Many others stand for several zones.
_ZONE_HOURS = {
    "UT": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "CET": 1, "CEST": 2,
}  # fmt: skip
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
        raise InputError(
            f"{examples['either']} may have the day or the month first, and no other row shows which. {_ADVICE}"
        )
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
    unread = np.isnat(moments)
    if unread.any():
        advice = _advice_on(cells.columns[column][unread.argmax()])
        cells.refuse(unread, column, f"is not a date, and `date` needs one in every row. {advice}")
    return moments


def _advice_on(cell: str) -> str:
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell.strip()):
        return f"It may be a spreadsheet's count of days, in a column that is not formatted as dates. {_ADVICE}"
    if _ZONE_NAME.search(cell):
        return f"{_ADVICE} Write a time zone as its offset, as in +05:30."
    return _ADVICE


def as_dates(cells: Sequence[str], day_first: bool) -> Array:
    """The cells as moments in UTC, with NaT for a cell that is no date."""
    # 1998030514 is both an hour and a Unix time, so the whole column decides.
    ten_digits = [key for key in map(label_key, cells) if len(key) == 10 and key.isdecimal()]
    has_hours = all(map(_WITH_HOUR.fullmatch, ten_digits))
    spelled = [_with_plain_zone(_with_year_first(cell, day_first, has_hours)) for cell in cells]
    moments = np.full(len(cells), "NaT", "datetime64[s]")
    if not any(spelled):
        return moments
    import pandas  # It is slow to import, and most studies do without it.

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for format in ("ISO8601", "%a %b %d %H:%M:%S %z %Y", "mixed"):  # The last reads them all, but slowly.
            rows = np.flatnonzero(np.isnat(moments))
            parsed = pandas.to_datetime([spelled[row] for row in rows], format=format, errors="coerce", utc=True)
            moments[rows] = parsed.tz_localize(None).to_numpy()
    return moments


def _with_year_first(cell: str, day_first: bool, has_hours: bool) -> str:
    """The cell in a spelling that has one reading, or empty if it is evidently no date."""
    if match := _YEAR_LAST.fullmatch(cell):
        day = match["first" if day_first else "second"]
        month = match["second" if day_first else "first"]
        year = match["year"]
        if len(year) == 2:
            year = ("20" if year < "69" else "19") + year
        return f"{year}-{month:0>2}-{day:0>2}{match['rest']}" if int(month) <= 12 else ""
    match = _UNIX_SECONDS.fullmatch(cell) or _UNIX_FRACTIONS.fullmatch(cell)
    if match and not (has_hours and _WITH_HOUR.fullmatch(label_key(cell))):
        return str(np.datetime64(int(match[1]), "s"))
    match = _DIGITS_ALONE.fullmatch(label_key(cell))
    if match and (match["month"] or not match["day"]):
        return f"{match['year']}{match['month'] or '01'}{match['day'] or '01'}T{match['time'] or '':0<6}"
    is_number = re.fullmatch(r"[-+]?\d*[.,]?\d*", cell)
    return cell if _HAS_A_YEAR.search(cell) and not is_number else ""


def _with_plain_zone(cell: str) -> str:
    """The cell with its time zone as in +0200, or empty if the zone is unknown.

    pandas would read GMT+2 as two hours behind UTC, and what it makes of a zone's name depends on the machine.
    """
    cell = _ZONE_REMARK.sub("", cell)
    cell = _OFFSET_FROM_GMT.sub(lambda zone: f"{zone['sign']}{zone['hours']:0>2}{zone['minutes'] or '00'}", cell)
    name = _ZONE_NAME.search(cell)
    if not name:
        return cell
    if re.search(r"[+-]\d{4} ?$", cell[: name.start()]):  # The name only repeats an offset, as in -0800 PST.
        return cell[: name.start()] + cell[name.end() :].strip()
    if name[0] not in _ZONE_HOURS:
        return ""
    return f"{cell[: name.start()]}{_ZONE_HOURS[name[0]]:+03}00{cell[name.end() :]}"
