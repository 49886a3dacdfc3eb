"""What classes and sets of labels share: their labels' order, their probabilities and their columns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import TRUTH, objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted, suggestion, warn
from gramtune.metrics.registry import Metric, Needs
from gramtune.runtime.cells import label_key
from gramtune.runtime.labels import label_levels
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.base import Fitting, Tables, Task, TaskType
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.records import Suspects

MOST_CLASSES = 1000
MOST_CONSTANTS = 50


@dataclass(frozen=True)
class LabelTask(Task):
    """A task with classes or with sets of labels."""

    @property
    @abstractmethod
    def tables(self) -> "LabelTables[Task]": ...

    def with_metric_labels(self, wanted: Sequence[str]) -> Self:
        """The task whose averages run over these classes alone, as with scikit-learn's `labels=`."""
        if len(self.targets) > 1:
            raise InputError(f"`metric_labels` names the classes of one target, but there are {quoted(self.targets)}.")
        labels = self.class_labels(self.targets[0])
        codes = set[int]()
        for label in wanted:
            if (code := find_label(labels, label)) is None:
                raise InputError(f"`metric_labels` has {label!r}, which no tuning row has. {suggestion(label, labels)}")
            codes.add(code)
        return replace(self, metric_labels=sorted(labels[code] for code in codes))

    @property
    def metric_codes(self) -> Array | None:
        labels = self.class_labels(self.targets[0])
        return np.array(list(map(labels.index, self.metric_labels))) if self.metric_labels else None


class LabelFitting(Fitting[TaskType]):
    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """Each half of the fold is calibrated on the other, so that no row sees its own label."""
        if metric.needs is not Needs.PROBABILITIES:
            return prediction
        if kind is ScoreKind.PROBABILITIES:
            return replace(prediction, probabilities=prediction.scores)
        # The halves are drawn, since the labels may take turns in the file.
        is_first = np.random.RandomState(0).permutation(len(fold)) % 2 == 0
        logits = {}
        for name, margins in prediction.scores.items():
            loss = self.loss(fold, name)
            logits[name] = margins.copy()
            if metric.calibrates_on_scored_rows:
                logits[name] = loss.calibration(margins).linear(margins)
            elif len(fold) > 1:
                for half in (is_first, ~is_first):
                    logits[name][half] = loss.weighted(~half).calibration(margins).linear(margins[half])
        return replace(self.task.prediction(prediction.scores, logits), values=prediction.values)


class LabelTables(Tables[TaskType]):
    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        if options.whole_numbers or options.original_units:
            raise InputError("This model predicts labels. Whole numbers and original units are for numeric targets.")
        if options.need_probabilities and not calibrated:
            raise InputError(
                "This model file has no calibration, so it gives scores but no probabilities. "
                "Rebuild it with `gramtune ensemble`."
            )

    @abstractmethod
    def suspects(self, corpus: Corpus, prediction: Prediction, name: str) -> Suspects:
        """What the probabilities would put in the place of each document's label."""

    @abstractmethod
    def label_columns(self, prediction: Prediction, min_confidence: float | None) -> Columns:
        """The columns that every table has."""

    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        columns = self.label_columns(prediction, options.min_confidence)
        if options.top or options.min_confidence:
            self._warn_of_overruling(prediction, options)
        if options.top:
            kind = "probability" if prediction.probabilities else "score"
            for name, values in (prediction.probabilities or prediction.scores).items():
                for place, codes in enumerate(np.argsort(-values, axis=1, kind="stable")[:, : options.top].T, 1):
                    columns[f"top{place}_{name}"] = objects(self.task.class_labels(name))[codes]
                    columns[f"top{place}_{kind}_{name}"] = values[np.arange(len(codes)), codes]
        if options.scores:
            for name in prediction.values:
                columns |= by_label(self.task, name, prediction.scores[name], f"score_{name}_")
        if options.probabilities:
            for name in prediction.values:
                columns |= by_label(self.task, name, prediction.probabilities[name], f"probability_{name}_")
        return columns

    def _warn_of_overruling(self, prediction: Prediction, options: ColumnOptions) -> None:
        """Both flags go by the probabilities alone. Say so wherever the model's own decision went against those."""
        for name, probabilities in prediction.probabilities.items():
            values = prediction.values[name]
            if self.task.multilabel:
                favoured = probabilities[values & (probabilities < 0.5)]
            else:
                chosen = probabilities[np.arange(len(values)), values]
                favoured = chosen[chosen < probabilities.max(axis=1)]
            if options.top and len(favoured) and not self.task.multilabel:
                warn(
                    f"`top1_{name}` is the likeliest label, and for some texts `predicted_{name}` is another: the "
                    "model's decision rule favours it for the study's metric or requirement."
                )
            if (favoured < (options.min_confidence or 0)).any():
                warn(
                    f"A minimum confidence of {options.min_confidence:g} leaves out labels of {name!r} that the "
                    "decision rule chose on purpose at a lower probability, so the scores and any required recall no "
                    "longer hold. For surer labels, set `require = { precision = ... }` in the study file."
                )


def by_label(task: Task, name: str, values: Array, prefix: str = "") -> Columns:
    """One column of the (documents, classes) `values` for each label. Labels that are numbers go in numeric order."""
    labels = task.class_labels(name)
    return {
        prefix + labels[code]: values[:, code]
        for code in np.argsort(label_levels(labels, task.class_order(name)), kind="stable")
    }


def find_label(labels: Sequence[str], wanted: str) -> int | None:
    """The place of `wanted` among the labels, or of another way to write the same number, yes or no."""
    if wanted.strip() in labels:
        return labels.index(wanted.strip())
    *meanings, meaning = (TRUTH.get(key.casefold(), key) for key in map(label_key, [*labels, wanted.strip()]))
    return meanings.index(meaning) if meaning in meanings else None
