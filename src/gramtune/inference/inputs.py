"""Opening the table that a model is applied to."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gramtune.data.readers.formats import is_plain_text, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.records import NestedTable
from gramtune.data.readers.table import Table
from gramtune.inference.pipes import Pipe, copy_start, may_stay_open, row_layout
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
    """An input that can be read more than once. The `needed` columns help to find its header.

    Attributes:
        later_pieces: for a pipe that is still open, `path` holds only its first rows. Each step of this iterator
            waits for further rows, puts them in their place, and gives their name.
    """

    path: Path
    name: str
    reading: ReadOptions
    needed: list[str]
    labels: Path | None = None
    later_pieces: Iterator[str] | None = None

    def table(self) -> Table:
        if self.labels:
            return read_line_files([(self.path, self.name), (self.labels, str(self.labels))], self.reading, self.needed)
        return open_table(self.path, self.reading, self.needed, self.name)

    def later_tables(self, first: Table) -> Iterator[Table]:
        """The further rows of a pipe, in tables with the columns of the `first`."""
        for name in self.later_pieces or ():
            table = open_table(self.path, self.reading, self.needed, name)
            if isinstance(table, NestedTable) and isinstance(first, NestedTable):  # A record may leave out keys.
                table.columns[:] = first.columns
                table.paths[:] = first.paths
            yield table


@contextmanager
def open_input(
    source: InputFile, info: ModelInfo, labelled: bool, in_pieces: bool = False
) -> Iterator[tuple[OpenInput, Data]]:
    """The input, and the `[data]` keys by which to assemble its documents.

    Args:
        in_pieces: whether to open a pipe before it has ended, if its format allows that.
    """
    with _rereadable(source.path, in_pieces) as (path, name, pipe):
        if pipe:
            pipe.write_first_lines(source.reading.skip_rows + 1)
        reading = _reading_of(source, path, name, info, labelled)
        text = list(source.text or info.columns.text)
        if reading.format in ("text", "fasttext"):
            text = text[:1]
        if reading.format == "fasttext" and not reading.columns:
            reading = reading.model_copy(update={"columns": [*text, info.columns.targets[0]]})
        needed = text + info.columns.targets if labelled else text
        opened = OpenInput(path, name, reading, needed, source.labels)
        if pipe:
            opened = _first_piece(opened, pipe, info.columns.document)
        table = opened.table()
        if labelled:  # The labels are read as in training, so the rows that `where` rejects are not scored.
            where = {name: values for name, values in info.columns.where.items() if table.find(name) is not None}
            trained = ReadOptions(where=where, decode_labels=info.columns.decode_labels, missing=info.columns.missing)
            opened = replace(opened, reading=reading.with_defaults(trained))
        yield opened, columns_in(table, info.columns, text, source.id)


def _first_piece(opened: OpenInput, pipe: Pipe, document_column: str | None) -> OpenInput:
    """The pipe's first rows, or all of them if it cannot be cut. The rows of a document may lie far apart."""
    layout = None
    if not document_column or opened.reading.format == "text":
        layout = row_layout(opened.path, opened.name, opened.reading, opened.needed)
    if not layout:
        pipe.write_the_rest()
        return opened
    pieces = pipe.write_pieces(layout)
    next(pieces)
    return replace(opened, reading=layout.reading, later_pieces=pieces)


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
def _rereadable(path: Path, in_pieces: bool) -> Iterator[tuple[Path, str, Pipe | None]]:
    """A file with the content of `path`, and its name for messages.

    With `in_pieces`, a pipe that does not end at once is given too. The file is then the one that the pipe writes to.
    """
    is_standard_input = str(path) == "-"
    if not is_standard_input:
        if not path.exists():
            raise InputError(f"There is no file {path}; check the path, or give - for standard input.")
        if path.is_file() or path.is_dir():
            yield path, str(path), None
            return
    name = "standard input" if is_standard_input else str(path)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stream = sys.stdin.buffer if is_standard_input else stack.enter_context(path.open("rb"))
        copy = folder / "input"
        has_ended = True
        with copy.open("wb") as file:
            if in_pieces and may_stay_open(stream):
                has_ended = copy_start(stream, file)
            else:
                shutil.copyfileobj(stream, file)
        if has_ended:
            yield copy, name, None
        else:
            pipe = Pipe(stack.enter_context(copy.open("rb")), stream, folder / "piece", name)
            yield pipe.path, name, pipe
