"""`naive-bayes`: `MultinomialNB` on the rows that `svm` reads, so that the two add up to one linear model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gramtune.arrays import Array
from gramtune.member import OutputCodes, PredictBatch
from gramtune.ngrams.counting.matches import DualModel
from gramtune.ngrams.counting.naive_bayes import LogRatios
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.words import Matrix
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.variants.base import LinearModel, MemberArrays, MemberSpec, Memory, settings
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import INIT_NGRAMS, NGRAM_PARAMETERS, NgramMember, NgramVariant, ngram_occurrences
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest, with_every_class


class _Fit(NamedTuple):
    """A side is a class; or, for sets of labels, the rows with a label or those without it."""

    codes: Array  # (outputs,) the classes that training has
    coefficients: Array  # (rows, sides) each training row's weight in its sides, divided by its length
    ratios: LogRatios
    intercepts: Array

    @classmethod
    def of(cls, rows: Rows, train: TrainSet, target: str, params: Params) -> "_Fit":
        problems = OneVsRest.of(train, [target])
        weights = train.sample_weight
        codes = problems.classes[:, 0]
        sides = problems.in_class
        sides = train.gold[target][:, None] == codes if problems.exclusive else np.hstack([~sides, sides])
        shares = sides * weights[:, None]
        if params["class_weight"] == "balanced":
            shares *= weights.sum() / (len(codes) if problems.exclusive else 2) / np.maximum(shares.sum(axis=0), 1e-9)
        coefficients = shares * rows.scales[:, None]
        totals = _matrix(rows) @ np.sqrt(rows.copies) @ coefficients + params["smoothing"] * max(rows.copies.sum(), 1)
        ratios = LogRatios(params["smoothing"], np.log(totals), problems.exclusive)
        return cls(codes, coefficients, ratios, ratios.contrasts(np.log(np.maximum(shares.sum(axis=0), 1e-9))))

    def weights(self, rows: Rows) -> Array:
        """(columns, outputs). A column that stands for k n-grams holds √k times the value of each."""
        roots = np.sqrt(rows.copies)[:, None]
        return np.asarray(roots * self.ratios.weights(_matrix(rows).T @ self.coefficients / roots))


class NaiveBayesEvaluator(TrialEvaluator["NaiveBayes"]):
    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        train = self.train_sets[fold]
        held_out = self.cv.data.folds == fold
        rows = train.tfidf(params)
        fit = _Fit.of(rows, train, target.name, params)
        margins = _matrix(rows)[held_out] @ fit.weights(rows) * rows.scales[held_out, None] + fit.intercepts
        return Scores(ScoreKind.MARGINS, margins, {target.name: fit.codes})


class NaiveBayesMember(NgramMember):
    """It also holds the `classes` of its outputs, and the `log_totals` of its sides."""

    @property
    def codes(self) -> OutputCodes:
        return {self.target.name: self.arrays["classes"]}

    @property
    def dual_model(self) -> DualModel:
        ratios = LogRatios(self.params["smoothing"], self.arrays["log_totals"], not self.task.multilabel)
        return super().dual_model._replace(ratios=ratios)

    def scores(self, batch: PredictBatch) -> Scores:
        return Scores(ScoreKind.MARGINS, self.linear_outputs(batch), self.codes)


class NaiveBayes(NgramVariant):
    name = "naive-bayes"
    description = "a naive Bayes classifier"
    task_type = Classification
    member_type = NaiveBayesMember
    transposes_counts = True
    parameters = NGRAM_PARAMETERS | {"smoothing": Parameter(Range(0.002, 1.0, log=True)), "class_weight": CLASS_WEIGHT}
    init_space = INIT_NGRAMS | {"class_weight": ["none", "balanced"]}
    portfolio = settings(
        ("char_ngrams", "word_ngrams", "lowercase", "smoothing", "class_weight"),
        (5, 1, "all", 0.02, "balanced"),
        (5, 2, "all", 0.1, "balanced"),
        (6, 1, "all", 0.005, "none"),
    )

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name if len(task.targets) > 1 else None) for name in task.targets]

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> NaiveBayesEvaluator:
        return NaiveBayesEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        fits = []
        for target, params in specs:
            rows = train.tfidf(params)
            fit = _Fit.of(rows, train, target.name, params)
            arrays = {"training": train.rows, "coefficients": fit.coefficients.astype(np.float32), "classes": fit.codes}
            fits.append(MemberArrays(arrays | {"intercepts": fit.intercepts, "log_totals": fit.ratios.log_totals}))
        return fits

    def fit_linear(self, rows: Matrix, train: TrainSet, target: str, params: Params, slack: float = 1) -> LinearModel:
        fit = _Fit.of(by_row := Rows.of_matrix(rows), train, target, params)
        return with_every_class(fit.weights(by_row), fit.intercepts, fit.codes, train.pool.task.score_columns(target))

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        ngrams = ngram_occurrences(cv)
        classes = max(map(cv.task.score_columns, cv.task.targets))
        return Memory(shared_bytes=17 * ngrams, worker_bytes=(8 + 2 * classes) * ngrams)


def _matrix(rows: Rows) -> Matrix:
    size = rows.starts[-1]
    return csr_array((rows.values[:size], rows.columns[:size], rows.starts), shape=(len(rows.scales), rows.width))
