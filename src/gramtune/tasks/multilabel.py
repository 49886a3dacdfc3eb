"""A target that gives each document a set of labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Prediction, ScoreGroup, TargetKind, Task, TuningTarget
from gramtune.tasks.classification import MOST_CLASSES

_METRICS = ["macro-f1", "micro-f1", "samples-f1", "weighted-f1", "average-precision", "roc-auc"]


@dataclass(frozen=True)
class MultiLabel(Task):
    """One target. Several 0/1 columns count as one, whose labels are their names.

    Attributes:
        labels: the labels by code. A label that training never saw is ignored in scoring, as by scikit-learn's
            `MultiLabelBinarizer`.
        separator: what joins a set of labels in a text file.
        from_columns: whether each label was a 0/1 column.
    """

    kind = TargetKind.LABEL_SET
    labels: list[str]
    separator: str
    from_columns: bool

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        ((name, sets),) = tuning.targets.items()
        labels = data.targets if len(data.targets) > 1 else sorted({label for labels in sets for label in labels})
        if len(set(sets)) == 1:
            raise InputError(f"The target {name!r} has the same labels in every row; choose one that varies.")
        if len(labels) > MOST_CLASSES:
            raise InputError(
                f"The target {name!r} has {len(labels):,} different labels, over the limit of {MOST_CLASSES:,} "
                "classes. Check `label_separator`, or leave the rarest labels out."
            )
        return cls([name], labels, data.label_separator, len(data.targets) > 1)

    @property
    def report_targets(self) -> list[TuningTarget]:
        return [TuningTarget(tuple(self.targets))]

    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        return _METRICS

    def class_labels(self, target: str) -> list[str]:
        return self.labels

    def definition(self) -> dict[str, object]:
        return {"multilabel": True}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        (name,) = self.targets
        codes = {label: code for code, label in enumerate(self.labels)}
        marks = np.zeros((len(corpus), len(codes)), bool)
        for row, labels in enumerate(corpus.targets[name]):
            marks[row, [codes[label] for label in labels if label in codes]] = True
        return {name: marks}

    def strata(self, corpus: Corpus) -> Array:
        """Each document's rarest label, since the rare labels are the ones that a fold could come to lack."""
        (marks,) = self.gold(corpus).values()
        rarest = np.where(marks, marks.sum(axis=0), len(marks) + 1).argmin(axis=1)
        return np.where(marks.any(axis=1), rarest, len(self.labels))

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        name, labels = target.name, objects(self.labels)
        gold, weights = self.gold(corpus)[name], self.weights(corpus)
        return lambda prediction: ScoredSet(
            gold,
            prediction.values[name],
            weights,
            prediction.scores.get(name),
            prediction.probabilities.get(name),
            labels=labels,
            averaged=self.metric_codes,
        )

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        (target,) = self.report_targets
        yield ScoreGroup(target.name, self.scored_set_function(corpus, target)(prediction), _METRICS)
