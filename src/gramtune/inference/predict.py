"""`gramtune predict`: a saved model's predictions of a file, batch by batch."""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gramtune.data.batches import table_batches
from gramtune.data.cells import Cells
from gramtune.data.documents import first_rows, unlabelled_corpus, wanted_columns
from gramtune.data.writing import Batch, passed_on, write_lines, write_table
from gramtune.inference.inputs import InputFile, OpenInput, open_input
from gramtune.inference.pipes import is_regular_file, without_repeated_warnings
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import load_model
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.runtime.arrays import objects
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.familiarity import warn_of_unfamiliar_texts
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Task
from gramtune.tasks.columns import ColumnOptions


class KeptColumns(NamedTuple):
    """The input's columns that are copied to the output: those in `names`, or else with `everything` all."""

    names: Sequence[str] = ()
    everything: bool = False


def predict_file(model: Path, source: InputFile, out: Path | None, keep: KeptColumns, options: ColumnOptions) -> None:
    predictor, info = load_model(model)
    predictor.task.tables.check_options(options, predictor.calibrated)
    if out and out.is_file() and (_is_same_file(out, source.path) or _is_same_file(out, model)):
        raise InputError(f"-o would overwrite the input {out}; name another file.")
    as_lines = out is not None and out.suffix.lower() == ".txt"
    if as_lines and (keep.names or keep.everything or options.probabilities or options.scores or options.top):
        raise InputError(f"{out} gets one prediction a line and nothing else. For further columns, write a .tsv.")
    # Ranks need all texts. They are only given up if a program or a person may be waiting for each answer.
    waits_for_the_end = out is not None or (predictor.task.numeric and is_regular_file(sys.stdout))
    with ExitStack() as stack:
        opened, data = stack.enter_context(open_input(source, info, labelled=False, in_pieces=not waits_for_the_end))
        data = data.model_copy(update={"group": []})
        if keep.everything:
            keep = keep._replace(names=opened.table().outer_columns)
            if "id" in keep.names and not (data.id or data.document):
                data = data.model_copy(update={"id": "id"})
        required, _ = wanted_columns(data, tuning=False)
        if opened.later_pieces:
            stack.enter_context(without_repeated_warnings())
            tables = _arriving_batches(opened, data, [*required, *keep.names])
        else:
            tables = table_batches(opened.table, data, [*required, *keep.names])
        batches = _counting_unfamiliar(_predict(predictor, cells, data, keep, options) for cells in tables)
        if out and as_lines:
            write_lines((_only_predicted(predictor.task, batch) for batch, _ in batches), out)
        elif predictor.task.numeric and opened.later_pieces:
            write_table(_with_empty_ranks(predictor.task, batches), out)
        elif predictor.task.numeric:
            write_table(_with_ranks(predictor.task, batches), out)
        else:
            write_table((batch for batch, _ in batches), out)


def _arriving_batches(opened: OpenInput, data: Data, columns: Sequence[str]) -> Iterator[Cells]:
    """The rows of a pipe as they arrive. Before each wait, the answers so far are sent."""
    first = opened.table()
    earlier_rows = 0
    for table in chain([first], opened.later_tables(first)):
        rows = iter(table.rows)
        first_row = next(rows, None)
        if first_row:  # A piece may be no more than a repeat of the header.
            table.rows = chain([first_row], rows)
            for cells in table_batches(lambda: table, data, columns):  # noqa: B023 (it is called at once)
                numbers = earlier_rows + cells.numbers_in_file
                yield replace(cells, numbers_in_file=numbers)
            earlier_rows = numbers[-1]
        sys.stdout.flush()
    if not earlier_rows:
        raise InputError(f"{opened.name} has no rows to predict.")


def _is_same_file(out: Path, source: Path) -> bool:
    """Whether `out` is the file `source`. That may be `-`, for standard input that the shell has opened on a file."""
    try:
        source_status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(out.stat(), source_status)
    except OSError:
        return False


def _predict(
    predictor: Ensemble, cells: Cells, data: Data, keep: KeptColumns, options: ColumnOptions
) -> tuple[Batch, Prediction]:
    """The output columns for one batch of rows, and the prediction that they show."""
    corpus = unlabelled_corpus([cells], data)
    warn_of_wordless_texts(corpus, predictor.stop_words, "The model")
    prediction = predictor.predict(corpus)
    tables = predictor.task.tables
    columns = {"id": corpus.ids} | tables.columns(prediction, options)

    kept = {}
    for name in keep.names:
        class_names = cells.class_names(name)
        values = objects(passed_on(cell, class_names) for cell in cells.columns[name][first_rows(cells, data)])
        repeats_the_ids = name == "id" and (values == corpus.ids).all()
        if not repeats_the_ids:
            kept[name] = values
    if kept:
        clashing = kept.keys() & {*columns, *tables.rank_columns(prediction.values)}
        if keep.everything:
            kept = {f"input_{name}" if name in clashing else name: values for name, values in kept.items()}
        elif clashing:
            raise InputError(f"--keep cannot take {quoted(clashing)}, which the output already has; rename the column.")
    return columns | kept, prediction


def _counting_unfamiliar(batches: Iterator[tuple[Batch, Prediction]]) -> Iterator[tuple[Batch, Prediction]]:
    """The batches, and after the last a warning of the unfamiliar texts in them all."""
    unfamiliar = 0
    documents = 0
    for batch, prediction in batches:
        unfamiliar += prediction.unfamiliar
        documents += len(next(iter(prediction.values.values())))
        yield batch, prediction
    warn_of_unfamiliar_texts(unfamiliar, documents)


def _only_predicted(task: Task, batch: Batch) -> Batch:
    return {f"predicted_{name}": batch[f"predicted_{name}"] for name in task.output_names}


def _with_ranks(task: Task, batches: Iterator[tuple[Batch, Prediction]]) -> Iterator[Batch]:
    """The batches with their rank columns.

    Ranks need every prediction, so the batches wait on disk and only the numbers stay in memory.
    """
    predictions = []
    with tempfile.TemporaryFile() as spool:
        for batch, prediction in batches:
            pickle.dump(batch, spool)
            predictions.append(prediction)
        numbers = Prediction.concatenate(predictions).values
        ranks = task.tables.rank_columns(numbers)
        spool.seek(0)
        stop = 0
        for _ in predictions:
            columns = pickle.load(spool)  # Only this process has written to the nameless file.
            start = stop
            stop = start + len(columns["id"])
            batch_ranks = {name: values[start:stop] for name, values in ranks.items()}
            yield _after_the_predictions(batch_ranks, columns, numbers)


def _with_empty_ranks(task: Task, batches: Iterator[tuple[Batch, Prediction]]) -> Iterator[Batch]:
    """The batches of a pipe that is still open, with the same columns as `_with_ranks` gives."""
    warn("Ranks need all texts, so they stay empty while a pipe is predicted line by line. For ranks, add -o FILE.")
    for batch, prediction in batches:
        empty = objects([None] * len(batch["id"]))
        ranks = dict.fromkeys(task.tables.rank_columns(prediction.values), empty)
        yield _after_the_predictions(ranks, batch, prediction.values)


def _after_the_predictions(ranks: Batch, batch: Batch, targets: Iterable[str]) -> Batch:
    leading = ["id", *(f"predicted_{name}" for name in targets)]
    return {**{name: batch[name] for name in leading}, **ranks, **batch}
