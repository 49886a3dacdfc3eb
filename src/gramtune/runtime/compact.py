"""A compact model by itself: reading it from its file, and predicting from columns of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import objects
from .cells import feature_value, parse_number
from .dense import DenseLayout, RawInputs
from .errors import InputError, quoted
from .file.container import open_archive
from .file.records import is_compact, labels_from_json, read_linear, read_steps
from .file.upgrades import upgraded
from .labels import LABEL_TYPES
from .linear import LinearScorer
from .prediction import Prediction
from .steps import OutputSteps, Weights
from .texts import Preprocessing, blanked, clean


@dataclass(frozen=True)
class CompactModel:
    """One linear model, and the steps from its scores to a prediction.

    Attributes:
        weights: the linear model's weight in each target.
        data_keys: the study's `[data]` keys that say which columns the model reads, and how.
    """

    scorer: LinearScorer
    weights: Weights
    steps: OutputSteps
    data_keys: Mapping[str, Any]

    def predict(self, columns: Mapping[str, Sequence[Any]]) -> Prediction:
        """Predict one document for each row of the named `columns`.

        The cells of the text columns and the side columns are strings, as in a CSV file. A column of the user's own
        vectors holds a list of numbers for each row.
        """
        text_columns = [[clean(cell) for cell in _column(columns, name)] for name in self.data_keys["text"]]
        texts = self._as_seen(["\n".join(cells) for cells in zip(*text_columns, strict=True)])
        raw = None
        if self.scorer.dense:
            raw = self._dense_inputs(self.scorer.dense.inputs, columns, text_columns)
        unfamiliar = self.steps.unfamiliar(texts)
        output = self.scorer.score(blanked(texts, unfamiliar), raw)
        prediction = self.steps.apply(self.scorer.labels, [(output, self.weights)])
        return self.steps.with_unfamiliar(self.scorer.labels, prediction, unfamiliar, bool(self.scorer.dense))

    def _as_seen(self, texts: list[str]) -> list[str]:
        return Preprocessing.of(self.data_keys).for_ngrams(texts)

    def _dense_inputs(
        self, layout: DenseLayout, columns: Mapping[str, Sequence[Any]], text_columns: list[list[str]]
    ) -> RawInputs:
        vectors = np.zeros((len(text_columns[0]), 0), np.float32)
        if layout.widths:
            vectors = np.array(_column(columns, self.data_keys["vectors"]), np.float32)
        features = {}
        for name in layout.categories:
            cells = [clean(cell).strip() for cell in _column(columns, name)]
            features[name] = objects(feature_value(cell, parse_number(cell)) for cell in cells)
        pairs: tuple[list[str], list[str]] = ([], [])
        if layout.reads_pairs:
            pairs = (self._as_seen(text_columns[0]), self._as_seen(text_columns[1]))
        return layout.assemble(vectors, features, pairs)


def read_compact_model(path: Path) -> CompactModel:
    """Read a file that holds one linear model with no encoder. Any other model raises an `InputError`."""
    with open_archive(path) as (archive, stored_header):
        header = upgraded(stored_header, str(path))
        if not is_compact(header):
            raise InputError(f"{path} is not one linear model. Load it with gramtune, or use `gramtune export`.")
        (member,) = header["members"]
        layout = None
        if member["dense"]:
            if member["dense"]["encoders"]:
                raise InputError(f"{path} needs an encoder. Load it with gramtune, or export it with --no-embeddings.")
            layout = DenseLayout.from_json(member["dense"])
        labels = labels_from_json(header["tasks"][member["task"]], LABEL_TYPES)
        scorer = read_linear(LinearScorer, archive, member, labels, layout)
        return CompactModel(scorer, member["weights"], read_steps(archive, header), header["about"]["columns"])


def _column(columns: Mapping[str, Sequence[Any]], name: str) -> Sequence[Any]:
    if name not in columns:
        raise InputError(f"The model reads the column {name!r}, but the input has only {quoted(columns)}; add it.")
    return columns[name]
