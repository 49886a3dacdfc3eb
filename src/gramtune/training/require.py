"""`require`: the decision rule that can promise a recall or a precision on new texts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramtune.console import ProgressBar, counted
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import Promise
from gramtune.runtime.errors import InputError
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import OutputSteps
from gramtune.tasks.calibration import Loss
from gramtune.tasks.folds import equal_folds
from gramtune.tasks.promises import RISKS, threshold_curves
from gramtune.tasks.splitting import StudyData
from gramtune.training.weights import blend_weights

_MOST_PARTS = 5
_MOST_NAMED = 30


@dataclass(frozen=True)
class Required:
    """The `steps` with the rules and the promises that meet a requirement.

    Attributes:
        unmoved_steps: the steps before any threshold was moved. They decide each target alone.
        usual_steps: the steps that the model would have without the requirement. They may decide two targets together.
        prediction: of the validated documents, each by weights and a calibration that were fitted without it.
        unmet: in words, each label for which less can be promised. It keeps the usual rule.
    """

    steps: OutputSteps
    unmoved_steps: OutputSteps
    usual_steps: OutputSteps
    prediction: Prediction
    metric: str
    level: float
    unmet: list[str]

    def check(self, multilabel: bool, variant: str | None = None) -> None:
        """Raise an `InputError` if the requirement is not met. For sets of labels, one label is enough.

        Args:
            variant: the variant whose own ensemble this is. The study's other variants may well meet the requirement.
        """
        if not self.unmet or (multilabel and self.steps.promises):
            return
        if variant:
            message = f"`{variant}`: {self._shortfall} Lower `require`, add labelled rows, or choose another --variant."
        else:
            message = f"{self._shortfall} Lower `require` or add labelled rows."
        raise InputError(f"{message} The trials are kept, and a change of `require` needs no new search.")

    def warnings(self) -> Iterator[str]:
        if self.unmet:
            yield (
                f"{self._shortfall} These labels keep their usual thresholds, and the requirement does not hold for "
                "them."
            )

    @property
    def _shortfall(self) -> str:
        fewest = math.ceil(math.log(RISKS[self.metric]) / math.log(self.level))
        others = f"; and {len(self.unmet) - _MOST_NAMED:,} more" if self.unmet[_MOST_NAMED:] else ""
        return (
            f"A {self.metric} of {self.level:g} cannot be promised. The highest that can be promised is "
            f"{'; '.join(self.unmet[:_MOST_NAMED])}{others}. Even a model that makes no error needs {fewest:,} "
            f"independent rows to show a {self.metric} of {self.level:g}."
        )


def meet(
    require: Mapping[str, float], steps: OutputSteps, data: StudyData, unseen: Prediction, *, usual_steps: OutputSteps
) -> Required:
    """Move the thresholds of `steps` until the `unseen` predictions of the validated rows meet `require`.

    Args:
        usual_steps: the steps that the model would have without the requirement.
    """
    task = data.task
    ((metric, level),) = require.items()
    subjects = task.fitting.required_subjects(metric)
    rules = {rule.target: rule for rule in steps.decisions}
    movable = {name: task.fitting.movable_rule(name, rules.get(name)) for name, _ in subjects}
    promises = []
    unmet = []
    for (name, label), curve in zip(subjects, threshold_curves(data, unseen, subjects, movable), strict=True):
        place = curve.best(metric, level)
        if place is None:
            best = math.floor(1000 * curve.bounds[metric].max()) / 1000
            rows = counted(len(data.validated) if label is None else curve.support, "row")
            unmet.append(f"{best:g} for {name if label is None else label!r}, on {rows}")
        else:
            code = 0 if label is None else task.class_labels(name).index(label)
            movable[name] = movable[name].with_threshold(code, float(curve.thresholds[place]))
            rules[name] = movable[name]
            promises.append(Promise(name, label, metric, level))
    moved = replace(steps, decisions=list(rules.values()), promises=promises)
    return Required(moved, steps, usual_steps, moved.decide(unseen), metric, level, unmet)


def cross_fitted(data: StudyData, scores: Mapping[str, list[Array]], workers: int) -> Prediction:
    """Blend and calibrate each fold by the others, since both flatter the rows that they have seen.

    `scores` are, by target, the out-of-fold linear scores of all that might have been blended.
    """
    corpus = data.validated
    parts = data.folds[data.folds >= 0] % _MOST_PARTS
    if data.fold_count == 1:
        groups = corpus.groups if corpus.groups.any() else np.arange(len(corpus))
        parts = equal_folds(data.task.strata(corpus), groups, _MOST_PARTS, seed=0)
    calls = [(parts == part,) for part in np.unique(parts)]
    logits = {}
    with ProgressBar("Meeting the requirement", len(scores) * len(calls)) as bar:
        for name, candidates in scores.items():
            by_part = map_in_pool(_logits, (candidates, data.loss(name)), calls, workers, lambda _: bar.advance())
            logits[name] = np.concatenate(by_part)[np.argsort(np.argsort(parts, kind="stable"))]
    return data.task.prediction(logits, logits)


def _logits(shared: tuple[Sequence[Array], Loss], held_out: Array) -> Array:
    """The calibrated logits of the `held_out` rows, by a blend of the other rows."""
    candidates, loss = shared
    if not loss.sample_weight[~held_out].any():  # With nothing else to learn from, the rows can promise nothing.
        return np.zeros_like(candidates[0][held_out])
    loss = replace(loss, gold=loss.gold[~held_out], sample_weight=loss.sample_weight[~held_out])
    weights = blend_weights([scores[~held_out] for scores in candidates], loss)
    total = np.sum([weight * scores for weight, scores in zip(weights, candidates, strict=True) if weight], axis=0)
    return loss.calibration(total[~held_out], mix_classes=True).linear(total[held_out])
