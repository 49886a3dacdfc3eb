"""`gramtune explain`: what a saved model sees in one text."""

from collections.abc import Mapping
from pathlib import Path

from gramtune.data.cells import Cells
from gramtune.data.documents import unlabelled_corpus
from gramtune.data.readers.table import Table
from gramtune.model.explanation import Evidence, explain
from gramtune.model.file.archive import load_model
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.familiarity import warn_of_unfamiliar_texts
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import column_key
from gramtune.tasks.columns import ColumnOptions, Columns


def explain_text(model: Path, text: str, other_cells: Mapping[str, str]) -> tuple[Columns, list[Evidence]]:
    """The prediction's columns and the evidence for it. `other_cells` are the model's inputs beside the text."""
    predictor, info = load_model(model)
    data = info.columns.model_copy(update={"id": None, "document": None, "group": []})
    text_column, *other_columns = data.input_columns
    known_keys = {column_key(name) for name in other_columns}
    unknown = [name for name in other_cells if column_key(name) not in known_keys]
    if unknown:
        warn(f"The model does not read {quoted(unknown)}, so --column has no effect there.")
    row = {text_column: text} | {name: cell for name, cell in other_cells.items() if name not in unknown}
    table = Table("the command line", list(row), iter([(1, [clean(cell) for cell in row.values()])]))
    lacking = [name for name in other_columns if table.find(name) is None]
    if lacking:
        raise InputError(f"The model also reads the column {quoted(lacking)}. Give each as --column NAME=VALUE.")
    document = unlabelled_corpus([Cells.read(table, data.input_columns, [])], data)
    prediction, evidence = explain(predictor, document)
    warn_of_unfamiliar_texts(prediction.unfamiliar, 1)
    return predictor.task.tables.columns(prediction, ColumnOptions()), evidence
