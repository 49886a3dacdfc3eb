"""A saved model in Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.documents import first_rows, unlabelled_corpus, wanted_columns
from gramtune.data.readers.records import in_pandas, read_frame
from gramtune.data.readers.table import NonText, as_cell
from gramtune.data.writing import LabelSet
from gramtune.inference.inputs import columns_in
from gramtune.model.file.archive import load_model
from gramtune.runtime.description import chosen_target, classes_of, info_of
from gramtune.runtime.errors import InputError, quoted, translate_os_errors
from gramtune.runtime.familiarity import warn_of_unfamiliar_texts
from gramtune.runtime.file.container import Source, as_file, name_of, open_archive
from gramtune.runtime.file.upgrades import upgraded
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import ReadOptions
from gramtune.tasks.columns import ColumnOptions
from gramtune.tasks.labels import by_label


class Model:
    """A saved model, as `load` returns it.

    Its methods take one string, a sequence of strings, or a DataFrame with the columns that the study read.

    Attributes:
        classes: for each target, its labels in the order of `predict_proba`'s columns. A numeric target has none.
        info: a dict of the study's `name`, gramtune's `version`, the `date` of the fit, the test `scores` and the
            file's `digest`.
    """

    def __init__(self, source: Source) -> None:
        with translate_os_errors():
            file = as_file(source)
            self._predictor, self._info = load_model(file)
            with open_archive(file) as (archive, header):
                self.info = info_of(archive, upgraded(header, name_of(file)))
        self.classes = classes_of(self._predictor.task, (weights for _, weights in self._predictor.members))

    def predict(
        self,
        texts: Any,
        *,
        keep_index: bool = True,
        probabilities: bool = False,
        scores: bool = False,
        top: int | None = None,
        min_confidence: float | None = None,
        whole_numbers: bool = False,
        original_units: bool = False,
    ) -> Any:
        """Predict, and return the DataFrame that `gramtune predict` would write, with `predicted_<target>` columns.

        Args:
            keep_index: whether to keep the index of a Series or DataFrame.
            probabilities: add each class's probability.
            scores: add each class's raw score.
            top: add this many of the most probable labels. The predicted label may differ from the first.
            min_confidence: leave out a predicted label if its probability is lower.
            whole_numbers: round predicted numbers, within the range seen in training.
            original_units: give numbers in the targets' own units, if the study standardised them.
        """
        import pandas

        task = self._predictor.task
        options = ColumnOptions(probabilities, scores, top, min_confidence, whole_numbers, original_units)
        task.tables.check_options(options, self._predictor.calibrated)
        corpus, index = self._documents(texts)
        table = task.tables.table(corpus, self._prediction(corpus), options)
        columns: dict[str, Any] = dict(table)
        for name, cells in table.items():
            if len(cells) and isinstance(cells[0], LabelSet):
                columns[name] = [list(labels) for labels in cells]
        return pandas.DataFrame(columns, index=index if keep_index else None)

    def predict_proba(self, texts: Iterable[str], target: str | None = None) -> Any:
        """Calibrated probabilities, as a DataFrame with one column for each label, on the input's index.

        Args:
            target: which target's probabilities to give, if the model has several.
        """
        import pandas

        task = self._predictor.task
        task.tables.check_options(ColumnOptions(probabilities=True), self._predictor.calibrated)
        name = chosen_target(task, target)
        corpus, index = self._documents(texts)
        probabilities = self._prediction(corpus).probabilities[name]
        return pandas.DataFrame(by_label(task, name, probabilities), index=index)

    def to_sklearn(self) -> Any:
        """A `Pipeline` of stock scikit-learn classes with this model's predictions and probabilities.

        It expects texts in Unicode's form NFC with "\\n" line ends, which is what gramtune's readers make of them.
        Unlike this model, it does not notice texts in an unknown script, and predicts them like any other.
        """
        from gramtune.model.stock import stock_pipeline

        return stock_pipeline(self._predictor, self._info.columns.preprocessing)

    def _prediction(self, corpus: Corpus) -> Prediction:
        prediction = self._predictor.predict(corpus)
        warn_of_unfamiliar_texts(prediction.unfamiliar, len(corpus))
        return prediction

    def _documents(self, texts: Any) -> tuple[Corpus, Any]:
        """The documents, and the input's index at the first row of each document, or None if the input has no index."""
        import pandas

        trained = self._info.columns
        texts = in_pandas(texts)
        if isinstance(texts, pandas.DataFrame):
            table = read_frame(texts, "the DataFrame", ReadOptions())
            data = columns_in(table, trained)
            required, _ = wanted_columns(data, tuning=False)
            cells = Cells.read(table, required, [])
            return unlabelled_corpus([cells], data), texts.index[first_rows(cells, data)]
        if len(trained.input_columns) > len(trained.text):
            raise InputError(f"This model reads the columns {quoted(trained.input_columns)}, so give it a DataFrame.")
        corpus = Corpus.of_texts(_cleaned_texts(texts), trained.preprocessing)
        return corpus, texts.index if isinstance(texts, pandas.Series) else None


def _cleaned_texts(texts: Any) -> list[str]:
    """The texts in one string or in a flat sequence. A missing value is an empty text, and a number is spelled out."""
    import pandas

    cells = [texts] if isinstance(texts, str) else list(texts)
    types = set(map(type, cells))
    is_nested = any(issubclass(kind, Iterable) and not issubclass(kind, str) for kind in types)
    if is_nested or isinstance(texts, Mapping | bytes):
        raise InputError("`predict` takes a string, a flat sequence of strings, or a table.")
    if types - {str}:
        cells = [as_cell(value) for value in pandas.Series(cells, dtype=object).fillna("")]
        for number, cell in enumerate(cells, 1):
            if isinstance(cell, NonText):
                raise InputError(f"Text {number}: {quoted([cell])} {cell.problem}")
    return list(map(clean, cells))


def load(model: Source) -> Model:
    """Open a model from a path, bytes or a binary file object.

    It needs neither the study nor its data, and runs no code from the file.
    """
    return Model(model)
