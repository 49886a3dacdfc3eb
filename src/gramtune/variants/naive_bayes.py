"""`naive-bayes`: `MultinomialNB` on the rows that `svm` reads, so that the two add up to one linear model."""

from functools import cache

import numpy as np

from gramtune.member import OutputCodes, PredictBatch
from gramtune.ngrams.counting.matches import DualModel
from gramtune.ngrams.counting.naive_bayes import LogRatios
from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Parameter, Range
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.variants.base import MemberSpec, Memory, portfolio_table
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import LinearFit, LinearModel, Problem
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import INIT_NGRAMS, NGRAM_PARAMETERS, NgramMember, NgramVariant, ngram_occurrences
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest

_TINY = 1e-9  # stands in for the weight of a side that has no rows


class NaiveBayesMember(NgramMember):
    """An exact naive Bayes model. It also holds the `classes` of its outputs, and the `log_totals` of its sides."""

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
    description = "a multinomial naive Bayes classifier"
    task_type = Classification
    member_type = NaiveBayesMember
    transposes_counts = True
    parameters = NGRAM_PARAMETERS | {"smoothing": Parameter(Range(0.002, 1.0, log=True)), "class_weight": CLASS_WEIGHT}
    init_space = INIT_NGRAMS | {"class_weight": ["none", "balanced"]}
    portfolio = portfolio_table(
        ("char_ngrams", "word_ngrams", "lowercase", "smoothing", "class_weight"),
        (5, 1, "all", 0.02, "balanced"),
        (5, 2, "all", 0.1, "balanced"),
        (6, 1, "all", 0.005, "none"),
    )

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name if len(task.targets) > 1 else None) for name in task.targets]

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        rows = problem.rows
        matrix = rows.unscaled_matrix()
        smoothing = spec.params["smoothing"]
        one_vs_rest = OneVsRest.of(problem.train, spec.target.targets)
        shares = _shares_of_sides(problem.train, one_vs_rest, spec)
        coefficients = shares * rows.scales[:, None]
        # A column that stands for k n-grams holds √k times the value of each.
        roots = np.sqrt(rows.copies)
        totals = matrix @ roots @ coefficients + smoothing * max(rows.copies.sum(), 1)
        ratios = LogRatios(smoothing, np.log(totals), one_vs_rest.exclusive)
        intercepts = ratios.contrasts(np.log(np.maximum(shares.sum(axis=0), _TINY)))

        @cache
        def model() -> LinearModel:
            weights = roots[:, None] * ratios.weights(matrix.T @ coefficients / roots[:, None])
            return LinearModel(weights, intercepts)

        margins = np.zeros((0, len(intercepts)))
        if len(problem.scored):
            margins = matrix[problem.scored] @ model().weights * rows.scales[problem.scored, None] + intercepts
        arrays = {
            "training": problem.train.rows,
            "coefficients": coefficients.astype(np.float32),
            "classes": one_vs_rest.classes[:, 0],
            "intercepts": intercepts,
            "log_totals": ratios.log_totals,
        }
        return LinearFit(margins, one_vs_rest.classes, True, arrays, model)

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        ngrams = ngram_occurrences(cv)
        classes = max(map(cv.task.score_columns, cv.task.targets))
        return Memory(shared_bytes=17 * ngrams, worker_bytes=(8 + 2 * classes) * ngrams)


def _shares_of_sides(train: TrainSet, one_vs_rest: OneVsRest, spec: MemberSpec) -> Array:
    """(rows, sides) each row's weight in each side.

    A side is a class. For sets of labels, the sides are the rows without each label, followed by those with it.
    """
    codes = one_vs_rest.classes[:, 0]
    if one_vs_rest.exclusive:
        in_side = train.gold[spec.target.name][:, None] == codes
        rival_sides = len(codes)
    else:
        in_side = np.hstack([~one_vs_rest.in_class, one_vs_rest.in_class])
        rival_sides = 2
    shares: Array = in_side * train.sample_weight[:, None]
    if spec.params["class_weight"] == "balanced":
        shares *= train.sample_weight.sum() / rival_sides / np.maximum(shares.sum(axis=0), _TINY)
    return shares
