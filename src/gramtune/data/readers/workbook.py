"""xlsx files.

openpyxl's public reader cannot tell a formula with no stored value from an empty cell, and unescapes some strings
halfway. Other readers turn Excel's errors into empty cells. So this uses openpyxl's parsers directly.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from gramtune.data.readers.archives import unpacked
from gramtune.data.readers.grid import HEADER_SEARCH_ROWS, from_grid
from gramtune.data.readers.table import NonText, Row, Table, as_cell, header_match
from gramtune.runtime.errors import InputError, quoted, unreadable
from gramtune.studyfile.schema import ReadOptions


class _Workbook(ExcelReader):  # type: ignore[misc]
    def read_strings(self) -> None:
        """Keep the shared strings escaped, as the inline ones are."""
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()

    @property
    def is_uncalculated(self) -> bool:
        """Whether the file's writer left the formulas for Excel to calculate. It may have stored 0 for each."""
        return b'fullCalcOnLoad="1"' in self.archive.read(self.parser.workbook_part_name)


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    """Gives each cell as its column number and its string."""

    def __init__(self, source: Any, workbook: _Workbook) -> None:
        book = workbook.wb
        super().__init__(source, workbook.shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        self._uncalculated_values = (None, 0) if workbook.is_uncalculated else (None,)

    def parse_cell(self, element: Any) -> tuple[int, str]:
        cell = super().parse_cell(element)
        column = cell["column"]
        value = cell["value"]
        kind = cell["data_type"]
        if kind == "e":
            return column, NonText.of(value or "#N/A", "is an Excel error; fix the cell.")
        if kind == "n" and value in self._uncalculated_values:
            formula = element.find(FORMULA_TAG)
            if formula is not None:
                problem = (
                    "is a formula with no stored value. Open the file in a spreadsheet program, and save it again."
                )
                return column, NonText.of(f"={formula.text or '...'}", problem)
        if isinstance(value, str) and "_x" in value:  # A character beyond U+FFFF is escaped as two halves.
            value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return column, as_cell(value)


def read_xlsx(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    def grid(sheet: Any) -> Iterator[Row]:
        with unreadable(name, "xlsx"), sheet._get_source() as source:
            for line, cells in _SheetParser(source, workbook).parse():
                filled = {column: cell for column, cell in cells if cell}
                if line > reading.skip_rows:
                    yield line, [filled.get(column + 1, "") for column in range(max(filled, default=0))]

    def has_the_columns(sheet: Any) -> bool:
        top = [cells for _, cells in islice(grid(sheet), HEADER_SEARCH_ROWS) if cells]
        return any(reading.columns or header_match(cells, needed) == len(set(needed)) for cells in top)

    with unreadable(name, "xlsx"), warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        with unpacked(path) as file:
            workbook = _Workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
        workbook.read()
    sheets = {sheet.title: sheet for sheet in workbook.wb.worksheets}
    if reading.sheet is None:
        visible = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"] or list(sheets)
        fitting = [title for title in visible if has_the_columns(sheets[title])]
        if len(fitting) > 1:
            raise InputError(
                f"{name} has several sheets with these columns ({quoted(fitting)}); set `sheet` under [data] (or "
                "--sheet)."
            )
        sheet = sheets[(fitting or visible)[0]]
    else:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets.values(), 1)}
        sheet = (numbered | sheets).get(str(reading.sheet))
        if sheet is None:
            raise InputError(f"{name} has no sheet {reading.sheet!r}; set `sheet` to one of {quoted(sheets)}.")
    return from_grid(name, grid(sheet), reading, needed, padded=True)
