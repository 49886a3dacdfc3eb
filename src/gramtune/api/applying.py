"""Applying a saved model to a file: `predict` and `evaluate`."""

import json
import re
import shutil
import sys
import tempfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.console import notice, warn
from gramtune.data.cells import Cells, objects
from gramtune.data.corpus import Corpus, check_length
from gramtune.data.delimited import lines
from gramtune.data.documents import to_corpus, wanted_columns
from gramtune.data.formats import format_of, open_table
from gramtune.data.records import read_frame
from gramtune.data.table import Table, header_match
from gramtune.data.writing import Batch, write_table
from gramtune.ensemble.evaluation import Intervals, evaluate
from gramtune.ensemble.model import BATCH_CHARACTERS, BATCH_DOCUMENTS, Ensemble
from gramtune.ensemble.modelfile import load_model
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import Data, Reading


@dataclass(frozen=True)
class Input:
    """A file to apply a model to, or `-`. `text` and `id` name columns in place of the model's own."""

    path: Path
    reading: Reading
    text: str | None = None
    id: str | None = None


def open_model(path: Path) -> tuple[Ensemble, dict[str, Any]]:
    ensemble, about = load_model(path)
    if about["synthetic"]:
        warn("This model was fitted on SYNTHETIC data.")
    return ensemble, about


def predict_file(model: Path, source: Input, out: Path | None, keep: Sequence[str]) -> None:
    ensemble, about = open_model(model)
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in (source.path, model)):
        raise InputError(f"-o would overwrite the input {out}; name another file.")
    with _readable(source.path) as (path, name):
        text = source.text or about["columns"]["text"]
        reading = _reading(source, path, name, about, plain_unless_named=text)

        def table() -> Table:
            return open_table(path, reading, [text], name)

        columns = columns_in(table(), about, source.text, source.id)
        batches = (
            _predicted(ensemble, corpus, kept) for corpus, kept in _document_batches(table(), table(), columns, keep)
        )
        write_table(_with_whole_set_columns(ensemble, batches) if ensemble.task.numeric else batches, out)


def evaluate_file(model: Path, source: Input) -> tuple[Intervals, dict[str, str]]:
    """The scores, and the positive label of each target that has one."""
    ensemble, about = open_model(model)
    task = ensemble.task
    with _readable(source.path) as (path, name):
        needed = [source.text or about["columns"]["text"], *task.targets]
        table = open_table(path, _reading(source, path, name, about), needed, name)
        data = Data(**columns_in(table, about, source.text, source.id), targets=task.targets)
        required, optional = wanted_columns(data, tuning=False)
        cells = Cells.read(table, required + task.targets, optional)
    corpus = to_corpus([cells], data, numeric=task.numeric, tuning=True)
    for concern in task.test_concerns(corpus):
        warn(concern)
    return evaluate(task, corpus, ensemble.predict(corpus)).intervals, task.positive_labels


def frame_corpus(frame: Any, about: Mapping[str, Any]) -> Corpus:
    table, again = (read_frame(frame, "the DataFrame", Reading()) for _ in range(2))
    return reduce(add, (corpus for corpus, _ in _document_batches(table, again, columns_in(table, about), ())))


def columns_in(
    table: Table, about: Mapping[str, Any], text: str | None = None, id: str | None = None
) -> dict[str, Any]:
    """The `[data]` keys that the model was trained with, as far as this table has their columns."""
    known = about["columns"]
    found = {
        key: known[key] for key in ("id", "document", "selected") if known[key] and table.find(known[key]) is not None
    }
    if known["document"] and "document" not in found and table.reading.format != "text":
        warn(f"{table.name} has no column {known['document']!r}, so each row is taken as a whole document.")
    group = [name for name in known["group"] if table.find(name) is not None]
    return found | {"text": text or known["text"], "group": group} | ({"id": id} if id else {})


@contextmanager
def _readable(path: Path) -> Iterator[tuple[Path, str]]:
    """A file that can be read more than once, and its name for messages."""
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


def _reading(
    source: Input, path: Path, name: str, about: Mapping[str, Any], plain_unless_named: str | None = None
) -> Reading:
    """A file of no known format is plain text, unless its first line is a header that names the text column."""
    reading = source.reading
    if path.is_dir():
        return reading.over(Reading(format=about["layout"]))
    if plain_unless_named and not (reading.format or reading.columns or reading.separator or format_of(path)):
        first = next((line for _, line in lines(path, name, reading)), "")
        if not header_match(re.split(r'[\t,;|"]', first), [plain_unless_named]):
            notice(
                f"{name} is read as plain text, one document a line, since its first line names no column "
                f"{plain_unless_named!r}. For a table, give --text or --format."
            )
            return reading.model_copy(update={"format": "text"})
    return reading


def _document_batches(
    table: Table, again: Table, columns: Mapping[str, Any], keep: Sequence[str]
) -> Iterator[tuple[Corpus, Batch]]:
    """Documents in order of first appearance, each held only until its last row; and the kept columns."""
    text, kept = table.place(columns["text"]), [table.place(name) for name in keep]
    document, identifier = (
        table.place(name) if name else None
        for name in (columns.get("document"), columns.get("id") or columns.get("document"))
    )
    last_rows = {} if document is None else {cells[document].strip(): row for row, (_, cells) in enumerate(again.rows)}

    waiting: OrderedDict[object, tuple[int, list[str], list[str]]] = OrderedDict()
    ready: list[tuple[str, tuple[str, ...], list[str]]] = []
    characters, row = 0, -1

    def batch() -> tuple[Corpus, Batch]:
        ids, parts, firsts = zip(*ready, strict=True)
        extra = {name: objects(cells[place] for cells in firsts) for name, place in zip(keep, kept, strict=True)}
        return Corpus.of_parts(parts, ids), extra

    for row, (line, cells) in enumerate(table.rows):
        key = row if document is None else cells[document].strip()
        if key == "":
            raise InputError(
                f"{table.name}, line {line}, column {columns['document']!r}: an empty cell needs a value; fill it in."
            )
        waiting.setdefault(key, (last_rows.get(str(key), row), cells, []))[2].append(cells[text])
        while waiting and next(iter(waiting.values()))[0] <= row:
            _, first, parts = waiting.popitem(last=False)[1]
            check_length(parts, f"{table.name}, line {line}")
            ready.append((str(row + 1) if identifier is None else first[identifier], tuple(parts), first))
            characters += sum(map(len, parts))
        if len(ready) >= BATCH_DOCUMENTS or characters >= 0.9 * BATCH_CHARACTERS:
            yield batch()
            ready, characters = [], 0
    if row < 0:
        raise InputError(f"{table.name} has no rows to predict.")
    if ready:
        yield batch()


def _predicted(ensemble: Ensemble, corpus: Corpus, kept: Batch) -> Batch:
    output = ensemble.predict(corpus)
    extra = {name: values for name, values in kept.items() if name != "id" or (values != corpus.ids).any()}
    if clashing := extra.keys() & ensemble.table(corpus, output).keys():
        raise InputError(f"--keep cannot take {quoted(clashing)}, which the output already has; rename the column.")
    return {"id": corpus.ids} | ensemble.task.columns(output) | extra


def _with_whole_set_columns(ensemble: Ensemble, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Ranks need every prediction, so the batches wait on disk and only the numbers stay in memory."""
    numbers: dict[str, list[Array]] = {}
    with tempfile.TemporaryFile("w+") as spool:
        for batch in batches:
            spool.write(json.dumps({name: column.tolist() for name, column in batch.items()}) + "\n")
            for name, column in batch.items():
                if column.dtype != object:
                    numbers.setdefault(name, []).append(column)
        ranks = ensemble.task.whole_set_columns(lambda name: np.concatenate(numbers[name]))
        spool.seek(0)
        stop = 0
        for line in spool:
            columns = {name: objects(values) for name, values in json.loads(line).items()}
            start, stop = stop, stop + len(columns["id"])
            predictions = {name: columns[name] for name in ("id", *numbers)}
            yield predictions | {name: values[start:stop] for name, values in ranks.items()} | columns
