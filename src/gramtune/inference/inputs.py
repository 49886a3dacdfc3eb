"""Opening the table that a model is applied to."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gramtune.data.readers.formats import is_plain_text, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.table import Table
from gramtune.errors import InputError, quoted, warn
from gramtune.model.file.info import ModelInfo
from gramtune.studyfile.schema import Data, ReadOptions


@dataclass(frozen=True)
class InputFile:
    """A file to apply a model to, or `-`. `text` and `id` name columns in place of the model's own.

    With `labels`, it is a file of one text a line, and that one has their labels.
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
        text = list(source.text or info.columns.text)
        reading = source.reading
        if source.labels:
            reading = reading.model_copy(update={"format": "text"})
        elif path.is_dir():
            reading = reading.with_defaults(ReadOptions(format=info.layout))
        elif not labelled and is_plain_text(path, name, reading, text[0], info.layout == "text" and not source.text):
            reading = reading.model_copy(update={"format": "text"})
        text = text[:1] if reading.format in ("text", "fasttext") else text
        if reading.format == "fasttext":
            reading = reading.model_copy(update={"columns": reading.columns or [*text, info.columns.targets[0]]})
        opened = OpenInput(path, name, reading, text + info.columns.targets if labelled else text, source.labels)
        table = opened.table()
        if labelled:  # The labels are read as the model's own were, so rejected ones are not scored.
            where = {name: values for name, values in info.columns.where.items() if table.find(name) is not None}
            trained = ReadOptions(where=where, decode_labels=info.columns.decode_labels)
            opened = replace(opened, reading=reading.with_defaults(trained))
        yield opened, columns_in(table, info.columns, text, source.id)


def columns_in(table: Table, trained: Data, text: Sequence[str] = (), id: str | None = None) -> Data:
    """The `[data]` keys that the model was trained with, without the optional columns that this table lacks."""
    if lacking := [name for name in trained.input_columns if name not in trained.text and table.find(name) is None]:
        raise InputError(f"The model also reads the column {quoted(lacking)}, which {table.name} lacks; add it.")
    optional = {key: getattr(trained, key) for key in ("id", "document", "selected", "weight")}
    absent = [key for key, column in optional.items() if column and table.find(column) is None]
    if "document" in absent and table.reading.format != "text":
        warn(f"{table.name} has no column {trained.document!r}, so each row is taken as a whole document.")
    group = [name for name in trained.group if table.find(name) is not None]
    changes = dict.fromkeys(absent) | {"text": list(text or trained.text), "group": group} | ({"id": id} if id else {})
    return trained.model_copy(update=changes | {"fold": None, "audit": []})


@contextmanager
def _rereadable(path: Path) -> Iterator[tuple[Path, str]]:
    """A file with the content of `path`, which may be a pipe, and its name for messages."""
    if str(path) != "-" and not path.exists():
        raise InputError(f"There is no file {path}; check the path, or give - for standard input.")
    if str(path) != "-" and (path.is_file() or path.is_dir()):
        yield path, str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, "input")).open("wb") as file:
            if str(path) == "-":
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        yield copy, "standard input" if str(path) == "-" else str(path)
