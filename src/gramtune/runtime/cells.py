"""What the text in a table's cell stands for: a missing value, a number, a truth value or a category.

Stored models and studies depend on each of these rules, so a change here changes what users' files mean.
"""

import math
import re

LARGEST_NUMBER = 1e100
"""Sums of squares stay finite up to this size, and stay above 0 down to its inverse."""

MISSING_IN_EXPORTS = frozenset({"NA", "NaN", "nan", "<NA>", "#N/A", "NULL", "\\N"})
"""How R, pandas, spreadsheets and databases write a missing value."""
_MISSING_BY_HAND = frozenset({"n/a", "none", "-", "?", "."})
_MISSING = frozenset(spelling.casefold() for spelling in MISSING_IN_EXPORTS | _MISSING_BY_HAND)
# Stored models may have these two spellings among the categories of a side column, so there they stay values.
_MISSING_FEATURE = (_MISSING - {"<na>", "\\n"}) | {""}

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WITH_THOUSANDS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
"""A number with marks between its thousands, for each decimal mark."""
_IN_ANY_NOTATION = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_NUMBER_SIGNS = re.compile(r"[\d.,eE+\-−]*\d[\d.,]*")
_ONE_MARK_BEFORE_THREE_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_DECIMAL = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
_WHOLE_NUMBER = re.compile(r"(-?[1-9][0-9]*)\.0+|-?0(?:\.0+|E-[0-9]+)")
_LEADING_ZERO = re.compile(r"0\d")
_AMOUNT = re.compile(r"(-?)[$€£¥₹]?\s?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|-?[\d.]+,\d\d?)\s?[$€£¥₹%]?")
_ENDS_IN_DECIMAL_COMMA = re.compile(r",\d\d?$")


def spells_missing(cell: str) -> bool:
    """Whether the cell is NA or the like, in any case. Among words, such a cell may still be a label."""
    return cell.casefold() in _MISSING


def is_missing_feature(cell: str) -> bool:
    """Whether a side column's cell is empty, or is NA or the like."""
    return cell.casefold() in _MISSING_FEATURE


def parse_number(cell: str, decimal: str = ".", allow_thousands: bool = False) -> float:
    """The cell's number, or NaN if the cell is not a finite number.

    Args:
        decimal: the decimal mark, "." or ",". A number with a point and no comma is read under both.
        allow_thousands: whether the other mark may stand between the thousands.
    """
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if allow_thousands and _WITH_THOUSANDS[decimal].fullmatch(cell):
        cell = cell.replace("." if decimal == "," else ",", "")
    if decimal == "," and "." not in cell:
        cell = cell.replace(",", ".")
    return _finite(cell) if _NUMBER.fullmatch(cell) else math.nan


def parse_amount(cell: str | float) -> float:
    """The number in a side column's cell, or NaN. It may be written as an amount, such as $1,200 or 3,5 %."""
    if isinstance(cell, str):
        amount = _AMOUNT.fullmatch(cell)
        if amount:
            sign, digits = amount.groups()
            if _ENDS_IN_DECIMAL_COMMA.search(digits):
                cell = sign + digits.replace(".", "").replace(",", ".")
            else:
                cell = sign + digits.replace(",", "")
    return _finite(cell)


def _finite(cell: str | float) -> float:
    try:
        number = float(cell)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def looks_like_a_number(cell: str) -> bool:
    """Whether the cell could be a number under some choice of marks for the decimals and the thousands."""
    return bool(_IN_ANY_NOTATION.fullmatch(cell))


def has_only_number_signs(cell: str) -> bool:
    """Whether the cell is made of digits, signs and marks. Such cells tell which decimal mark a column has."""
    return bool(_NUMBER_SIGNS.fullmatch(cell))


def could_mark_thousands(cell: str) -> bool:
    """Whether the cell is like 1,200, whose one mark may stand before the decimals or between the thousands."""
    return bool(_ONE_MARK_BEFORE_THREE_DIGITS.fullmatch(cell))


def is_plain_decimal(label: str) -> bool:
    """Whether the label is a number with no exponent and no comma. Classes with such labels have a natural order."""
    return bool(_PLAIN_DECIMAL.fullmatch(label))


def label_key(label: str) -> str:
    """A key that is the same for all the ways in which programs write one whole number or truth value.

    A label such as 01 is a code, and stays as it is.
    """
    whole_number = _WHOLE_NUMBER.fullmatch(label)
    if whole_number:
        return whole_number[1] or "0"
    if label in ("True", "TRUE", "False", "FALSE"):
        return label.lower()
    return label


def feature_value(cell: str, number: float) -> str | float:
    """A side column's value for a cell that was parsed as `number`: a float, or a label. A code like 007 is a label."""
    if math.isnan(number) or _LEADING_ZERO.match(cell):
        return label_key(cell)
    return number


def category_of(value: str | float) -> str:
    """The category of a `feature_value`. CSV, JSON and pandas each write gaps and truth values in their own way."""
    if not isinstance(value, str):
        return f"{value:.15g}"
    if is_missing_feature(value):
        return ""
    if value.casefold() in ("true", "false"):
        return value.casefold()
    return value
