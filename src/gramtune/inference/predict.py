"""`gramtune predict`: a saved model's predictions of a file, batch by batch."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gramtune.data.batches import table_batches
from gramtune.data.cells import Cells, objects
from gramtune.data.documents import first_rows, unlabelled_corpus, wanted_columns
from gramtune.data.writing import Batch, write_lines, write_table
from gramtune.errors import InputError, quoted
from gramtune.inference.inputs import InputFile, open_input
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import load_model
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Task
from gramtune.tasks.columns import ColumnOptions


def predict_file(model: Path, source: InputFile, out: Path | None, keep: Sequence[str], options: ColumnOptions) -> None:
    predictor, info = load_model(model)
    predictor.task.tables.check_options(options, predictor.calibrated)
    if out and out.is_file() and (_is_same_file(out, source.path) or _is_same_file(out, model)):
        raise InputError(f"-o would overwrite the input {out}; name another file.")
    as_lines = out is not None and out.suffix.lower() == ".txt"
    if as_lines and (keep or options.probabilities or options.scores or options.top):
        raise InputError(f"{out} gets one prediction a line and nothing else. For further columns, write a .tsv.")
    with open_input(source, info, labelled=False) as (opened, data):
        data = data.model_copy(update={"group": []})
        columns = [*wanted_columns(data, tuning=False)[0], *keep]
        tables = table_batches(opened.table, data, columns)
        batches = (_predict(predictor, cells, data, keep, options) for cells in tables)
        task = predictor.task
        if out and as_lines:
            names = [f"predicted_{name}" for name in task.output_names]
            write_lines(({name: batch[name] for name in names} for batch, _ in batches), out)
        else:
            write_table(_with_ranks(task, batches) if task.numeric else (batch for batch, _ in batches), out)


def _is_same_file(out: Path, source: Path) -> bool:
    """`source` may be `-`, for standard input that the shell has opened on a file."""
    with suppress(OSError):
        return os.path.samestat(out.stat(), os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat())
    return False


def _predict(
    predictor: Ensemble, cells: Cells, data: Data, keep: Sequence[str], options: ColumnOptions
) -> tuple[Batch, Prediction]:
    corpus = unlabelled_corpus([cells], data)
    warn_of_wordless_texts(corpus, predictor.stop_words, "The model")
    prediction = predictor.predict(corpus)
    columns = {"id": corpus.ids} | predictor.task.tables.columns(prediction, options)
    kept = {}
    for name in keep:
        names = cells.class_names(name)
        kept[name] = objects(names.get(cell, str(cell)) for cell in cells.columns[name][first_rows(cells, data)])
    kept = {name: values for name, values in kept.items() if name != "id" or (values != corpus.ids).any()}
    if kept and (clashing := kept.keys() & {*columns, *predictor.task.tables.rank_columns(prediction.values)}):
        raise InputError(f"--keep cannot take {quoted(clashing)}, which the output already has; rename the column.")
    return columns | kept, prediction


def _with_ranks(task: Task, batches: Iterator[tuple[Batch, Prediction]]) -> Iterator[Batch]:
    """Ranks need every prediction, so the batches wait on disk and only the numbers stay in memory."""
    predictions = []
    with tempfile.TemporaryFile("w+") as spool:
        for batch, prediction in batches:
            spool.write(json.dumps({name: column.tolist() for name, column in batch.items()}) + "\n")
            predictions.append(prediction)
        numbers = Prediction.concatenate(predictions).values
        ranks = task.tables.rank_columns(numbers)
        leading = ["id", *(f"predicted_{name}" for name in numbers)]
        spool.seek(0)
        stop = 0
        for line in spool:
            columns = {name: objects(values) for name, values in json.loads(line).items()}
            start = stop
            stop = stop + len(columns["id"])
            batch_ranks = {name: values[start:stop] for name, values in ranks.items()}
            yield {name: columns[name] for name in leading} | batch_ranks | columns
