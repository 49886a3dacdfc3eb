"""Cutting the n-grams: which of them matter most, and how many a model needs.

Both are judged by a probe, which is one quick model with fixed settings. So the n-grams are known before the first
trial, and every trial of a study is scored on the same ones.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gramtune.ngrams.common import KeptNgrams
from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import probabilities
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.variants.base import MemberSpec
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import LinearFit, Problem
from gramtune.variants.one_vs_rest import margins_of_every_class
from gramtune.variants.ridge import Ridge
from gramtune.variants.svm import Svm

FEWEST_NGRAMS = 5000
"""No model is cut to fewer n-grams unasked. Its file is already tiny, and few rows cannot show what a cut costs."""
_SIZE_RATIO = 2**0.5  # between two neighbours among the sizes that are tried
_MOST_LOSS = 0.002  # in the probe's smooth score; a blend's metric then loses under 0.003
_PROBE_PARAMS = {"C": 0.3, "class_weight": "balanced", "alpha": 1.0}
_PROBE_WEIGHTING = FeatureConfig(0, 0, "none", sublinear_tf=True)
_PROBE_TOLERANCE_FACTOR = 100


class Probe:
    """The probe of one training set.

    Attributes:
        uncut: all the n-grams that enough of the training texts have.
        ranking: their numbers, the most important first.
        held_out: the numbers of the documents on which a cut is judged.
    """

    def __init__(self, train: TrainSet, uncut: KeptNgrams, held_out: Array) -> None:
        self.uncut = uncut
        self.held_out = held_out
        self._train = train
        self._uncut_outputs = {}
        importances = np.zeros(len(uncut))
        for name, fit in self._fit(uncut).items():
            self._uncut_outputs[name] = self._outputs(name, fit)
            importances += _importances(uncut, fit.model().weights)
        self.ranking: Array = uncut.ngrams[np.argsort(-importances, kind="stable")]

    def cut(self, size: int) -> KeptNgrams:
        return self.uncut.only(self.ranking[:size])

    def held_out_outputs(self, size: int) -> dict[str, Array]:
        """By target, the outputs of a probe that is fitted on the `size` most important n-grams."""
        if size >= len(self.uncut):
            return self._uncut_outputs
        return {name: self._outputs(name, fit) for name, fit in self._fit(self.cut(size)).items()}

    def _fit(self, ngrams: KeptNgrams) -> dict[str, LinearFit]:
        task = self._train.pool.task
        variant = Ridge() if task.numeric else Svm()
        make_rows = partial(ngrams.rows, _PROBE_WEIGHTING)
        problem = Problem(self._train, make_rows, self.held_out, tolerance_factor=_PROBE_TOLERANCE_FACTOR)
        return {
            name: variant.fit_rows(problem, MemberSpec(TuningTarget((name,)), _PROBE_PARAMS))
            for name in task.output_names
        }

    def _outputs(self, name: str, fit: LinearFit) -> Array:
        return margins_of_every_class(fit.outputs, fit.classes[:, 0], self._train.pool.task.score_columns(name))


def _importances(ngrams: KeptNgrams, weights: Array) -> Array:
    """(n-grams,) how much each one moves the outputs: its squared weight times its document frequency.

    Every output gets the same total, so that a rare class keeps its n-grams too.
    """
    columns, places, copies = np.unique(ngrams.common.columns[ngrams.ngrams], return_inverse=True, return_counts=True)
    frequencies = ngrams.frequencies[columns].astype(weights.dtype)
    squares = np.square(weights, out=weights)
    totals = frequencies @ squares
    shares = np.divide(1 / len(totals), totals, out=np.zeros_like(totals), where=totals > 0)
    return np.asarray((frequencies * (squares @ shares) / copies)[places])


class Size(NamedTuple):
    """How many n-grams a model keeps, and what the probe loses by that out of fold."""

    ngrams: int
    loss: float = 0.0

    @property
    def loses_too_much(self) -> bool:
        return self.loss > _MOST_LOSS


def smallest_sufficient_size(probes: Sequence[Probe], train: TrainSet, most: int) -> Size:
    """The fewest n-grams with which the probes do nearly as well on their held-out rows as with all; or else `most`."""
    held_out = train.pool.corpus.take(np.concatenate([probe.held_out for probe in probes]))
    task = train.pool.task

    def score(size: int) -> float:
        by_probe = [probe.held_out_outputs(size) for probe in probes]
        scores = []
        for name in task.output_names:
            outputs = np.concatenate([outputs[name] for outputs in by_probe])
            loss = task.fitting.loss(held_out, name).weighted(held_out.copy_weights / train.pool.weight_unit)
            if task.numeric:
                scores.append(_correlation(outputs[:, 0], loss.gold[:, 0], loss.sample_weight))
            else:
                calibrated = probabilities(loss.calibration(outputs).linear(outputs), exclusive=not task.multilabel)
                scores.append(_expected_macro_f1(calibrated, loss.gold, loss.sample_weight))
        return fmean(scores)

    uncut_size = min(len(probe.uncut) for probe in probes)
    uncut_score = score(max(len(probe.uncut) for probe in probes))
    sizes = _sizes_below(min(uncut_size, most))
    best = None
    while sizes:  # The loss falls steadily as the size grows, so bisection finds the smallest size that passes.
        middle = len(sizes) // 2
        size = Size(sizes[middle], uncut_score - score(sizes[middle]))
        if size.loses_too_much:
            sizes = sizes[middle + 1 :]
        else:
            best = size
            sizes = sizes[:middle]
    if best:
        return best
    return Size(most, uncut_score - score(most) if most < uncut_size else 0)


def _sizes_below(limit: int) -> list[int]:
    sizes = []
    size = float(FEWEST_NGRAMS)
    while size < limit:
        sizes.append(int(round(size, -3)))
        size *= _SIZE_RATIO
    return sizes


def _expected_macro_f1(calibrated: Array, gold: Array, weights: Array) -> float:
    """Macro-F1 with probabilities in place of decisions, which would be too noisy to show a loss of 0.002."""
    sizes = weights @ gold
    is_present = sizes > 0
    if not is_present.any():
        return 0.0
    hits = weights @ (calibrated * gold)
    predicted = weights @ calibrated
    return float(np.mean(2 * hits[is_present] / (predicted + sizes)[is_present]))


def _correlation(predicted: Array, gold: Array, weights: Array) -> float:
    if not weights.any():
        return 0.0
    (predicted_variance, covariance), (_, gold_variance) = np.cov(predicted, gold, ddof=0, aweights=weights)
    deviations = np.sqrt(predicted_variance) * np.sqrt(gold_variance)
    return float(covariance / deviations) if deviations > 0 else 0.0
