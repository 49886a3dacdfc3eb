"""`word-forest`: scikit-learn's random forest on the word n-grams of Effland et al. (2018)."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.member import PredictBatch, Terms
from gramtune.ngrams.words import Matrix
from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.variants.base import MemberArrays, MemberSpec
from gramtune.variants.cache import SharedCache, name_for
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.trees import check_forest, forest_arrays, walk_forest
from gramtune.variants.words import (
    WORD_PARAMETERS,
    WordMember,
    WordVariant,
    can_learn,
    vocabulary_arrays,
    weighted_labels,
    word_features,
)

_PARAMETERS_THAT_SHAPE_TREES = ("word_ngrams", "norm", "idf", "max_features")


class ForestEvaluator(TrialEvaluator["WordForest"]):
    """A seeded forest is the start of any larger one, so trials with the same features share their trees."""

    def __init__(self, variant: "WordForest", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self._histories = SharedCache(folder)

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        train = self.train_sets[fold]
        features = word_features(train, params)
        rows = features[train.rows]
        validation = features[self.cv.data.folds == fold]
        labels, weights = weighted_labels(train)
        if not can_learn(rows, labels[weights > 0]):
            constant, _ = self.variant.fit_estimator(rows, train, params)
            values = self.variant.score_rows(constant, validation)
            return Scores.of_one_target(ScoreKind.PROBABILITIES, target.name, values)

        name = name_for(fold, rows.shape[1], *map(params.get, _PARAMETERS_THAT_SHAPE_TREES))
        stored = [_empty_history(validation.shape[0], 0), *self._histories.versions(name)]
        history = max(stored, key=lambda history: history["labels"].shape[1])
        grown = history["labels"].shape[1]
        size = params["trees"]
        if grown < size:
            random = np.random.RandomState(self.cv.seed)
            random.randint(np.iinfo(np.int32).max, size=grown)  # Skip the seeds of the trees already grown.
            forest = self.variant.estimator(params | {"trees": size - grown}, random).fit(rows, labels, weights)
            history = _extended(history, [tree.predict_proba(validation) for tree in forest.estimators_])
            self._histories.put(name, history)
        positive = history["probabilities"][:, size - 1]
        predicted = history["labels"][:, size - 1].astype(np.int64)
        values = np.column_stack([1 - positive, positive])
        return Scores(ScoreKind.PROBABILITIES, values, {target.name: np.arange(2)}, labels={target.name: predicted})


class ForestMember(WordMember):
    """An exact forest. It holds the `forest_arrays`, or a constant linear model if there was nothing to learn from."""

    def check(self) -> None:
        if "roots" in self.arrays:
            check_forest(self.arrays, len(self.arrays["idf"]))

    def contributions(self, batch: PredictBatch) -> Terms:
        """Each split on a tree's path is credited with the change in probability, so absent words count too."""
        if "roots" not in self.arrays:
            return super().contributions(batch)
        changes = walk_forest(self.arrays, self.rows(batch))[1]
        prior = self.arrays["probabilities"][self.arrays["roots"], 1].mean(keepdims=True)
        return self.terms(np.flatnonzero(changes), changes[changes != 0], prior)


class WordForest(WordVariant):
    name = "word-forest"
    description = "a random forest"
    member_type = ForestMember
    parameters = WORD_PARAMETERS | {"trees": Parameter(Range(10, 200)), "max_features": Parameter.among("sqrt", "log2")}
    score_kind = ScoreKind.PROBABILITIES

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> ForestEvaluator:
        return ForestEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        members = []
        for _, params in specs:
            arrays, converged = self.fit_estimator(word_features(train, params)[train.rows], train, params)
            members.append(MemberArrays(arrays | vocabulary_arrays(train, params), converged))
        return members

    def estimator(self, params: Params, random_state: Any) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(params["trees"], max_features=params["max_features"], random_state=random_state)

    def arrays_of(self, estimator: Any) -> dict[str, Array]:
        return forest_arrays(estimator)

    def score_rows(self, arrays: Mapping[str, Array], rows: Matrix) -> Array:
        if "roots" in arrays:
            return walk_forest(arrays, rows)[0]
        return np.asarray((super().score_rows(arrays, rows) + 1) / 2)  # The constant model's margins are −1 and 1.


def _empty_history(rows: int, trees: int) -> Array:
    """One record a row: its probabilities summed over all trees, and after each tree its label and P(class 1)."""
    return np.zeros(rows, [("totals", float, (2,)), ("labels", bool, (trees,)), ("probabilities", "f4", (trees,))])


def _extended(history: Array, new_trees: list[Array]) -> Array:
    """The history after further trees, given their (rows, 2) probabilities."""
    grown = history["labels"].shape[1]
    sums = np.cumsum([history["totals"], *new_trees], axis=0)[1:]
    means = sums / np.arange(grown + 1, grown + len(sums) + 1)[:, None, None]
    extended = _empty_history(len(history), grown + len(sums))
    extended["totals"] = sums[-1]
    extended["labels"] = np.hstack([history["labels"], (means[..., 1] > means[..., 0]).T])
    extended["probabilities"] = np.hstack([history["probabilities"], means[..., 1].T])
    return extended
