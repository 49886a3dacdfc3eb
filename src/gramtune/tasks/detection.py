"""Finding a rare class, from a sample that an older filter biased (Effland et al. 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramtune.data.cells import TRUTH
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.labels import DetectionLabels
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Task
from gramtune.tasks.classification import (
    Classification,
    ClassificationScoring,
    ClassificationWording,
    check_classes,
    joint,
)
from gramtune.tasks.labels import find_label
from gramtune.tasks.records import ScoreGroup

_UNWEIGHTED_METRICS = ("f1", "precision", "recall", "average-precision")
_USED_BY = "the word-* variants and bias-adjusted blends"


@dataclass(frozen=True)
class Detection(DetectionLabels, Classification):
    """A target with two classes, whose rows are weighted to undo the bias of the sample."""

    default_metric = "f1"
    labels_keep_case = False

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        if len(data.targets) > 1:
            raise InputError(f"`targets` has {quoted(data.targets)}, but {_USED_BY} take one target; keep one.")
        if data.selected and data.selected_share is None:
            raise InputError(
                f"`selected` is {data.selected!r}, so `selected_share` is needed too: the share of all texts that "
                "the filter selected. Set it under [data], or with --selected-share."
            )
        if data.selected_share is not None and not data.selected:
            raise InputError(
                "`selected_share` needs `selected`, the column that marks the selected rows; add it under [data]."
            )

        (name,) = data.targets
        labels = _one_spelling_each(tuning.targets[name])
        if len(labels) > 2:
            raise InputError(
                f"The target {name!r} has {len(labels):,} values ({quoted(labels, most=6)}), but {_USED_BY} take two. "
                "Fix the labels, or use `svm` without `selected`."
            )
        check_classes(name, labels, len(tuning))
        positive = find_label(labels, data.positive or "yes")
        if positive is None:
            raise InputError(f"Set `positive` under [data] to the value of {name!r} to find: one of {quoted(labels)}.")
        return cls(data.targets, {name: [labels[1 - positive], labels[positive]]}, {name: 1}, data.selected_share)

    def definition(self) -> dict[str, object]:
        return super().definition() | {"selected_share": self.selected_share}

    def labels_in(self, corpus: Corpus, name: str) -> list[str]:
        return self.classes[name]

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        ((name, classes),) = self.classes.items()
        codes = {label: find_label(classes, label) for label in set(corpus.targets[name])}
        unknown = sorted(label for label, code in codes.items() if code is None)
        if unknown:
            raise InputError(f"The target {name!r} has {quoted(unknown)} besides {quoted(classes)}; fix them.")
        return {name: np.array([codes[label] for label in corpus.targets[name]])}

    def strata(self, corpus: Corpus) -> Array:
        return joint([super().strata(corpus), self.sampling_strata(corpus)])

    def sampling_strata(self, corpus: Corpus) -> Array:
        if corpus.selected is None:
            return np.zeros(len(corpus), np.int64)
        return corpus.selected.astype(np.int64)

    def weights(self, corpus: Corpus) -> Array:
        if self.selected_share is None:
            return super().weights(corpus)
        corrections = importance_weights(self.sampling_strata(corpus), self.selected_share)
        return np.asarray(super().weights(corpus) * corrections)

    @property
    def scoring(self) -> "DetectionScoring":
        return DetectionScoring(self)

    @property
    def wording(self) -> "DetectionWording":
        return DetectionWording(self)


class DetectionScoring(ClassificationScoring):
    task: Detection

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        (adjusted,) = super().score_groups(corpus, prediction)
        yield adjusted
        if self.task.selected_share:
            users_weights = Task.weights(self.task, corpus)
            unweighted = replace(adjusted.scored, sample_weight=users_weights)
            yield ScoreGroup(adjusted.target, unweighted, _UNWEIGHTED_METRICS, "plain-")


class DetectionWording(ClassificationWording):
    task: Detection

    def description(self, source: str) -> Iterator[str]:
        yield from super().description(source)
        if self.task.selected_share:
            yield (
                f"The sample was biased by a filter that selects {100 * self.task.selected_share:g}% of all texts, "
                "so rows were weighted to that share in fitting and in scoring."
            )

    def tuning_warnings(self, tuning: Corpus, folds: Array, metric: Metric) -> Iterator[str]:
        selected = self.task.sampling_strata(tuning)
        if self.task.selected_share and any(np.ptp(selected[folds == fold]) == 0 for fold in range(folds.max() + 1)):
            yield (
                "Some folds hold only selected or only unselected rows. Their scores cannot be weighted to "
                "`selected_share`, and describe only that kind of row."
            )

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        yield from super().scoring_warnings(scored)
        if not self.task.selected_share:
            return
        if scored.selected is None:
            yield "The rows to score lack the `selected` column, so they get equal weights, as in a random sample."
        elif scored.selected.all() or not scored.selected.any():
            kind = "selected" if scored.selected[0] else "unselected"
            yield (
                f"The rows to score are only {kind} rows. Their scores cannot be weighted to `selected_share`, and "
                "describe only that kind of row."
            )


def _one_spelling_each(cells: Array) -> list[str]:
    """The sorted labels. Of several spellings of yes, or of no, only the first in the alphabet is kept."""
    by_meaning: dict[str | bool, str] = {}
    for label in sorted(set(cells)):
        by_meaning.setdefault(TRUTH.get(label.casefold(), label), label)
    return sorted(by_meaning.values())


def importance_weights(selected: Array, share: float) -> Array:
    """Weights with a mean of 1, under which the selected rows make up `share`. Rows all of one kind weigh 1."""
    sampled_share = selected.mean()
    if sampled_share in (0, 1):
        return np.ones(len(selected))
    weights: Array = np.where(selected, share / sampled_share, (1 - share) / (1 - sampled_share))
    return weights
