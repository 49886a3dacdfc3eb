"""doccano's export of a project whose members annotate apart: a zip archive with a file for each member."""

import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from gramtune.data.readers.archives import data_files, not_one_table
from gramtune.data.readers.table import NestedCell, Row, Table, as_cell
from gramtune.runtime.errors import InputError, unreadable, warn

_SIZE_OF_NO_ROWS = len("[]\r\n")
_Record = dict[str, str]
"""A row's cells by column."""


def has_doccano_columns(table: Table) -> bool:
    return {"id", "label", "Comments"} <= set(table.columns)


def read_members(path: Path, name: str, read: Callable[[Path, str], Table]) -> Table:
    """One row for each text, with the labels that most of those who annotated it gave. `read` opens one file."""
    tables = []
    members: list[list[_Record]] = []
    with tempfile.TemporaryDirectory() as folder:
        for file, file_name in _extracted(path, Path(folder)):
            try:
                table = read(file, f"{name}/{file_name}")
                members.append([dict(zip(table.columns, cells, strict=False)) for _, cells in table.rows])
            except InputError:
                raise not_one_table(path) from None
            tables.append(table)
    if not tables or not _are_of_one_project(tables, members):
        raise not_one_table(path)

    first = tables[0]
    is_joined = first.reading.format == "csv"
    key_column, label_column = first.columns if first.reading.format == "fasttext" else ("id", "label")
    rows: list[Row] = []
    disputed = 0
    undecided = 0
    for number, records in enumerate(_by_text(members, key_column), 1):
        answers = [_labels(record.get(label_column, ""), is_joined) for record in records]
        answers = [answer for answer in answers if answer]
        votes = Counter(label for answer in answers for label in answer)
        labels = sorted(label for label, count in votes.items() if count > len(answers) / 2)
        disputed += len(labels) < len(votes)
        undecided += bool(votes) and not labels
        merged = records[0] | {label_column: "#".join(labels) if is_joined else as_cell(labels)}
        rows.append((number, [merged.get(column, "") for column in first.columns]))
    if disputed:
        warn(
            f"{name} has a file for each of {len(members)} annotators, who disagree on {disputed:,} texts. A text gets "
            f"the labels that over half of its annotators gave, which leaves {undecided:,} texts with none."
        )
    return Table(name, first.columns, rows, first.reading)


def _extracted(path: Path, folder: Path) -> list[tuple[Path, str]]:
    """A copy of each file that has rows, with its name in the archive."""
    files = []
    with unreadable(str(path), "a zip archive"), zipfile.ZipFile(path) as archive:
        for number, member in enumerate(data_files(path)):
            if member.file_size > _SIZE_OF_NO_ROWS:
                copy = folder / str(number)
                copy.write_bytes(archive.read(member))
                files.append((copy, member.filename))
    return files


def _are_of_one_project(tables: Sequence[Table], members: Sequence[Sequence[_Record]]) -> bool:
    """Whether the files are doccano's. Other files may be a training and a test set, which must not be joined."""
    if all(map(has_doccano_columns, tables)):
        return True
    is_fasttext = tables[0].reading.format == "fasttext"
    if not is_fasttext and not all({"id", "text", "label"} <= set(table.columns) for table in tables):
        return False
    text_column = tables[0].columns[0] if is_fasttext else "text"
    texts = [[record[text_column] for record in records] for records in members]
    return all(of_member == texts[0] for of_member in texts)


def _by_text(members: Sequence[Sequence[_Record]], key_column: str) -> list[list[_Record]]:
    """The members' records of each text. The key is the id, or in a fastText file the text, which may have copies."""
    records_by_key = defaultdict(list)
    for records in members:
        copies = Counter[str]()
        for record in records:
            key = record.get(key_column, "")
            copies[key] += 1
            records_by_key[key, copies[key]].append(record)
    return list(records_by_key.values())


def _labels(cell: str, is_joined: bool) -> set[str]:
    if isinstance(cell, NestedCell):
        return set(map(as_cell, cell.value))
    return set(cell.split("#") if is_joined else [cell]) - {""}
