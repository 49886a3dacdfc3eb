"""Opening the table that a model is applied to."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gramtune.data.readers.formats import is_plain_text, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.table import Table
from gramtune.model.file.info import ModelInfo
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.studyfile.schema import Data, ReadOptions


@dataclass(frozen=True)
class InputFile:
    """A file to apply a model to, or `-`. `text` and `id` name columns in place of the model's own.

    With `labels`, `path` has one text a line, and the file `labels` has one label a line.
    """

    path: Path
    reading: ReadOptions
    text: Sequence[str] = ()
    id: str | None = None
    labels: Path | None = None


@dataclass(frozen=True)
class OpenInput:
    """An input that can be read more than once. The `needed` columns help to find its header."""

    path: Path
    name: str
    reading: ReadOptions
    needed: list[str]
    labels: Path | None = None

    def table(self) -> Table:
        if self.labels:
            return read_line_files([(self.path, self.name), (self.labels, str(self.labels))], self.reading, self.needed)
        return open_table(self.path, self.reading, self.needed, self.name)


@contextmanager
def open_input(source: InputFile, info: ModelInfo, labelled: bool) -> Iterator[tuple[OpenInput, Data]]:
    """The input, and the `[data]` keys by which to assemble its documents."""
    with _rereadable(source.path) as (path, name):
        reading = _reading_of(source, path, name, info, labelled)
        text = list(source.text or info.columns.text)
        if reading.format in ("text", "fasttext"):
            text = text[:1]
        if reading.format == "fasttext" and not reading.columns:
            reading = reading.model_copy(update={"columns": [*text, info.columns.targets[0]]})
        needed = text + info.columns.targets if labelled else text
        opened = OpenInput(path, name, reading, needed, source.labels)
        table = opened.table()
        if labelled:  # The labels are read as in training, so the rows that `where` rejects are not scored.
            where = {name: values for name, values in info.columns.where.items() if table.find(name) is not None}
            trained = ReadOptions(where=where, decode_labels=info.columns.decode_labels, missing=info.columns.missing)
            opened = replace(opened, reading=reading.with_defaults(trained))
        yield opened, columns_in(table, info.columns, text, source.id)


def _reading_of(source: InputFile, path: Path, name: str, info: ModelInfo, labelled: bool) -> ReadOptions:
    """The source's reading keys, with the format that its kind of file and the model imply."""
    as_lines = source.reading.model_copy(update={"format": "text"})
    if source.labels:
        return as_lines
    if path.is_dir():
        return source.reading.with_defaults(ReadOptions(format=info.layout))
    text_column = (source.text or info.columns.text)[0]
    expects_lines = info.layout == "text" and not source.text
    if not labelled and is_plain_text(path, name, source.reading, text_column, expects_lines):
        return as_lines
    return source.reading


def columns_in(table: Table, trained: Data, text: Sequence[str] = (), id: str | None = None) -> Data:
    """The `[data]` keys that the model was trained with, without the optional columns that this table lacks."""
    lacking = [name for name in trained.input_columns if name not in trained.text and table.find(name) is None]
    if lacking:
        raise InputError(f"The model also reads the column {quoted(lacking)}, which {table.name} lacks; add it.")

    changes: dict[str, Any] = {
        "text": list(text or trained.text),
        "group": [name for name in trained.group if table.find(name) is not None],
        "fold": None,
        "audit": [],
    }
    for key in ("id", "document", "selected", "weight"):
        column = getattr(trained, key)
        if column and table.find(column) is None:
            changes[key] = None
    if "document" in changes and table.reading.format != "text":
        warn(f"{table.name} has no column {trained.document!r}, so each row is taken as a whole document.")
    if id:
        changes["id"] = id
    return trained.model_copy(update=changes)


@contextmanager
def _rereadable(path: Path) -> Iterator[tuple[Path, str]]:
    """A file with the content of `path`, which may be a pipe, and its name for messages."""
    is_standard_input = str(path) == "-"
    if not is_standard_input:
        if not path.exists():
            raise InputError(f"There is no file {path}; check the path, or give - for standard input.")
        if path.is_file() or path.is_dir():
            yield path, str(path)
            return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with copy.open("wb") as file:
            if is_standard_input:
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        yield copy, "standard input" if is_standard_input else str(path)
