"""The interface of `gramtune_runtime`: a model that answers in Python's own types."""

from itertools import compress
from typing import Any

import numpy as np

from .arrays import Array
from .compact import read_compact_model
from .description import chosen_target, classes_of, info_of, warn_if_synthetic
from .errors import InputError, translate_os_errors
from .familiarity import warn_of_unfamiliar_texts
from .file.container import Source, as_file, name_of, open_archive
from .file.upgrades import upgraded
from .inputs import read_documents
from .prediction import Prediction


class Model:
    """A model, as `load` returns it. Threads and forked processes can share it.

    Its methods take a string or a sequence of strings. A model that reads several columns takes a dict of columns,
    a DataFrame, or a list of rows. A row is a dict, or a tuple of the texts, any vector and then the `features`.

    Attributes:
        classes: the labels of each target, in the order of the columns of `predict_proba`. A numeric target has none.
        info: the study's `name`, gramtune's `version`, the `date` of the fit, the test `scores`, the file's `digest`.
    """

    def __init__(self, source: Source) -> None:
        with translate_os_errors():
            file = as_file(source)
            with open_archive(file) as (archive, stored_header):
                header = upgraded(stored_header, name_of(file))
                self._model = read_compact_model(archive, header, name_of(file))
                self._data_keys = header["about"]["columns"]
                self._reads_pairs = any(layout.reads_pairs for layout in self._model.layouts)
                labels = self._model.labels
                self.classes = classes_of(labels, (weights for _, weights in self._model.members))
                self._codes_in_order = {name: labels.codes_in_order(name) for name in self.classes}
                self.info = info_of(archive, header)
                warn_if_synthetic(header)

    def predict(self, texts: Any) -> list[Any]:
        """One answer for each text: a label, a number, a list of labels, or None where the model is not sure enough.

        With several targets, each answer is a tuple in the order of `classes`.
        """
        prediction = self._prediction(texts)
        if prediction is None:
            return []
        by_target = [self._answers(prediction, name) for name in self._codes_in_order]
        return by_target[0] if len(by_target) == 1 else list(zip(*by_target, strict=True))

    def predict_proba(self, texts: Any, target: str | None = None) -> Array:
        """Calibrated probabilities, with a row for each text and a column for each of `classes[target]`.

        Args:
            target: which target's probabilities to give, if the model has several.
        """
        if self._model.labels.numeric:
            raise InputError("This model predicts numbers, so it has no classes to give probabilities for.")
        name = chosen_target(self._model.labels, target)
        codes = self._codes_in_order[name]
        prediction = self._prediction(texts)
        if prediction is None:
            return np.zeros((0, len(codes)))
        return prediction.probabilities[name].take(codes, axis=1)

    def _prediction(self, texts: Any) -> Prediction | None:
        """None if there are no texts."""
        documents = read_documents(texts, self._data_keys, self._reads_pairs)
        if not documents.texts:
            return None
        prediction = self._model.predict(documents)
        warn_of_unfamiliar_texts(prediction.unfamiliar, len(documents.texts))
        return prediction

    def _answers(self, prediction: Prediction, name: str) -> list[Any]:
        values: list[Any] = prediction.values[name].tolist()
        if self._model.labels.numeric:
            return values
        labels = self._model.labels.class_labels(name)
        if self._model.labels.multilabel:
            return [list(compress(labels, marks)) for marks in values]
        if name not in prediction.answered:
            return [labels[code] for code in values]
        answered = prediction.answered[name].tolist()
        return [labels[code] if is_given else None for code, is_given in zip(values, answered, strict=True)]


def load(source: Source) -> Model:
    """Open a model from a path, bytes or a binary file object. This runs no code from the file."""
    return Model(source)
