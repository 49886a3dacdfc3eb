"""Predicting with an exported model, and explaining its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs, Scaling
from gramtune.machine import cores
from gramtune.model.explanation import Evidence, evidence_of, predicted_codes
from gramtune.ngrams.counting.matches import Ngram
from gramtune.ngrams.fixed.vocabulary import Vocabulary
from gramtune.ngrams.words import weigh
from gramtune.tasks.base import Prediction, TargetKind, Task
from gramtune.tasks.decisions import DecisionRule
from gramtune.tasks.logistic import probabilities

_CHARACTERS_WORTH_THREADS = 300_000


class DensePart(NamedTuple):
    """(width, outputs) `weights` on the scaled embeddings and side columns."""

    inputs: DenseInputs
    scaling: Scaling
    weights: Array

    def rows(self, corpus: Corpus) -> Array:
        return self.scaling.rows(self.inputs.raw(corpus)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class ExportedModel:
    """A linear model whose outputs are already calibrated: numbers, or the logits of the probabilities.

    Attributes:
        targets: those that it has outputs for. Each takes `task.score_columns` of them, in this order.
        idf: (n-grams,) float64.
        weights: (n-grams, outputs) float32.
    """

    task: Task
    targets: Sequence[str]
    vocabulary: Vocabulary
    idf: Array
    weights: Array
    intercepts: Array
    dense: DensePart | None
    decisions: Sequence[DecisionRule]
    calibrated = True

    @cached_property
    def output_slices(self) -> dict[str, slice]:
        ends = np.cumsum([self.task.score_columns(name) for name in self.targets]).tolist()
        return dict(zip(self.targets, map(slice, [0, *ends], ends), strict=True))

    @property
    def stop_words(self) -> Sequence[str] | None:
        """Its stop words, if it reads nothing but other words of two letters or more."""
        vectorizing = self.vocabulary.vectorizing
        return vectorizing.stop_words if vectorizing.tokens == "sklearn" and not self.dense else None

    def predict(self, corpus: Corpus) -> Prediction:
        texts, vectorizing = corpus.texts, self.vocabulary.vectorizing
        threads = cores() if sum(map(len, texts)) > _CHARACTERS_WORTH_THREADS else 1
        outputs = self.vocabulary.lookup.outputs(
            texts, self.idf, self.weights, vectorizing.sublinear_tf, vectorizing.norm, threads
        )
        outputs += self.intercepts
        if self.dense:
            outputs += np.einsum("ij,jk->ik", self.dense.rows(corpus), self.dense.weights)
        by_target = {name: outputs[:, columns] for name, columns in self.output_slices.items()}
        return decided(self.task, by_target, self.decisions)

    def explain(self, document: Corpus) -> tuple[Prediction, list[Evidence]]:
        """The prediction of one document, and what each of its n-grams and inputs adds to the predicted outputs."""
        row = weigh(self.vocabulary.term_frequencies(document.texts), self.idf, self.vocabulary.vectorizing.norm)
        ngrams, terms = list(map(self.vocabulary.ngram, row.indices)), row.data[:, None] * self.weights[row.indices]
        if self.dense:
            names, totals = self.dense.inputs.totals_by_input(self.dense.rows(document).T * self.dense.weights)
            ngrams, terms = ngrams + [Ngram("input", name) for name in names], np.vstack([terms, totals])
        prediction, evidence = self.predict(document), []
        for name, columns in self.output_slices.items():
            for code in predicted_codes(self.task, prediction, name):
                values = zip(ngrams, terms[:, columns.start + code].tolist(), strict=True)
                evidence.append(evidence_of(self.task, {name: code}, self.intercepts[columns.start + code], values))
        return prediction, evidence


def decided(task: Task, outputs: dict[str, Array], decisions: Sequence[DecisionRule]) -> Prediction:
    """The prediction from each target's (documents, columns) calibrated outputs."""
    if task.numeric:
        prediction = Prediction(task.with_derived_targets({name: values[:, 0] for name, values in outputs.items()}))
    else:
        exclusive = task.kind is TargetKind.CLASS
        prediction = Prediction(
            {name: logits.argmax(axis=1) if exclusive else logits > 0 for name, logits in outputs.items()},
            outputs,
            {name: probabilities(logits, exclusive) for name, logits in outputs.items()},
        )
    for rule in decisions:
        prediction.values.update(rule.decide(prediction))
    return prediction
