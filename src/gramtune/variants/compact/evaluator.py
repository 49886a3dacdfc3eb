"""Scoring a trial as the model that ships."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.member import NO_CLASS
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Params
from gramtune.variants.compact.fitter import CompactFitter, CompactSpec
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.linear import LinearVariant
from gramtune.variants.member import Scores


class CompactEvaluator(TrialEvaluator[LinearVariant]):
    """Cross-validates a trial on the n-grams of the compact model, with one fit for each single target."""

    def __init__(self, variant: LinearVariant, cv: CrossValidation, folder: Path | None, fitter: CompactFitter) -> None:
        super().__init__(variant, cv, folder)
        self.cheap = variant.has_cheap_trials
        self._fitter = fitter

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.variant, self.cv, self.folder, self._fitter)

    def plan(self, upcoming: Iterable[Params], workers: int = 1) -> None:
        any_target = self.cv.targets[0].targets[0]
        self._fitter.prepare([self._spec(any_target, params) for params in upcoming], workers)

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        results = {name: self._fitter.fit_fold(self._spec(name, params), fold) for name in target.targets}
        converged = all(result.converged for result in results.values())
        kind = ScoreKind.VALUES if self.variant.numeric else ScoreKind.MARGINS
        outputs = np.hstack([result.outputs for result in results.values()])
        if len(results) == 1:
            return Scores.of_one_target(kind, target.name, outputs, converged)

        codes = {}
        start = 0
        for name, result in results.items():
            classes = result.outputs.shape[1]
            codes[name] = np.full(outputs.shape[1], NO_CLASS)
            codes[name][start : start + classes] = np.arange(classes)
            start += classes
        labels = {name: result.outputs.argmax(axis=1) for name, result in results.items()}
        return Scores(kind, outputs, codes, converged, labels)

    def ngram_count(self, params: Params) -> int | None:
        spec = self._spec(self.cv.targets[0].targets[0], params)
        return self._fitter.choice(spec.ngrams).count(spec.subset) if spec.ngrams else None

    def _spec(self, target: str, params: Params) -> CompactSpec:
        return self._fitter.spec(self.variant, self.cv.space, target, params)
