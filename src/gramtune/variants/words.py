"""The binary classifiers of Effland et al. (2018): scikit-learn's own, on word n-grams."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from gramtune.arrays import Array
from gramtune.features.matches import Ngram
from gramtune.features.words import Matrix, WordPart, count_words, weigh
from gramtune.studyfile.space import Parameter, Params, Range, candidates
from gramtune.variants.cache import SharedCache
from gramtune.variants.contract import Cost, Member, Problem, Query, Scorer, Terms, TextIndex, Training, Variant
from gramtune.variants.ngrams import HIGHEST_WORD_ORDER
from gramtune.variants.tasks.base import Head, Output, Task
from gramtune.variants.tasks.detection import Detection
from gramtune.variants.trees import check_forest, forest_arrays, walk_forest

_FEATURE_PARAMETERS = {
    "word_ngrams": Parameter(Range(1, 3), limit=HIGHEST_WORD_ORDER),
    "max_df": Parameter(Range(0.75, 1.0), limit=1),
    "norm": Parameter.among("l1", "l2", "none"),
    "idf": Parameter.among(True, False),
}
_C = Parameter(Range(1e-3, 1e4, log=True))
_FOREST_SETTING = ("word_ngrams", "norm", "idf", "max_features")


class WordScorer(Scorer):
    """Counts once, and slices the counts once for each fold and order."""

    variant: "WordVariant"

    def __init__(self, variant: "WordVariant", problem: Problem, folder: Path | None) -> None:
        super().__init__(variant, problem, folder)
        self._parts: dict[tuple[int, int], WordPart] = {}
        self._examples = [_examples(self.training(fold)) for fold in range(problem.fold_count)]

    @cached_property
    def _counts(self) -> tuple[Matrix, Array]:
        order = max(candidates(self.problem.space["word_ngrams"]))
        return count_words(self.problem.corpus.texts, order, _stop_words(self.problem.task))

    def plan(self, upcoming: Sequence[Params]) -> None:
        _ = self._counts

    def features(self, params: Params, fold: int) -> tuple[Matrix, Matrix]:
        """The training and the validation rows."""
        if (key := (fold, params["word_ngrams"])) not in self._parts:
            self._parts[key] = WordPart(*self._counts, self.problem.folds != fold, params["word_ngrams"])
        part = self._parts[key]
        weights = part.weights(params["max_df"], params["idf"])
        return weigh(part.train, weights, params["norm"]), weigh(part.others, weights, params["norm"])

    def predict(self, head: Head, params: Params, fold: int) -> Output:
        train, validation = self.features(params, fold)
        arrays, converged = self.variant.fit_rows(train, *self._examples[fold], params, self.problem.seed)
        return self.variant.output(head, arrays, validation, converged)


class ForestScorer(WordScorer):
    """A seeded forest is the start of any larger one, so trials with the same features share their trees."""

    variant: "WordForest"

    def __init__(self, variant: "WordVariant", problem: Problem, folder: Path | None) -> None:
        super().__init__(variant, problem, folder)
        self._grown = SharedCache(folder)

    def predict(self, head: Head, params: Params, fold: int) -> Output:
        (train, validation), (labels, weights) = self.features(params, fold), self._examples[fold]
        if not _learnable(train, labels):
            return super().predict(head, params, fold)
        name = "-".join(map(str, (fold, train.shape[1], *(params[key] for key in _FOREST_SETTING))))
        empty = _tally(np.zeros((validation.shape[0], 2)), np.zeros((validation.shape[0], 0), bool))
        tally = max([empty, *self._grown.versions(name)], key=lambda tally: tally["votes"].shape[1])
        if (grown := tally["votes"].shape[1]) < params["trees"]:
            random = np.random.RandomState(self.problem.seed)
            random.randint(np.iinfo(np.int32).max, size=grown)  # the seeds of the trees already grown
            forest = self.variant.estimator(params | {"trees": params["trees"] - grown}, random)
            trees = forest.fit(train, labels, weights).estimators_
            sums = np.cumsum([tally["totals"], *(tree.predict_proba(validation) for tree in trees)], axis=0)
            means = sums[1:] / np.arange(grown + 1, params["trees"] + 1)[:, None, None]
            tally = _tally(sums[-1], np.hstack([tally["votes"], (means[..., 1] > means[..., 0]).T]))
            self._grown.put(name, tally)
        return Output({head.name: tally["votes"][:, params["trees"] - 1].astype(np.int64)})


class WordVariant(Variant):
    """A linear model, unless a subclass says otherwise. Its members hold their `vocabulary` and its `idf`."""

    task_type = Detection
    scorer_type = WordScorer
    seconds_a_word: float
    """The cost of an average fit, for the forecast."""

    @abstractmethod
    def estimator(self, params: Params, random_state: Any) -> Any: ...

    def arrays(self, estimator: Any) -> dict[str, Array]:
        return {"weights": estimator.coef_[0], "intercepts": estimator.intercept_}

    def scores(self, arrays: Mapping[str, Array], rows: Matrix) -> Array:
        """(rows, 2) distances or probabilities."""
        distances = rows @ arrays["weights"] + arrays["intercepts"]
        return np.column_stack([-distances, distances])

    def fit_rows(
        self, rows: Matrix, labels: Array, weights: Array, params: Params, seed: int
    ) -> tuple[dict[str, Array], bool]:
        """A member's arrays, and whether the fit converged."""
        from sklearn.exceptions import ConvergenceWarning

        if not _learnable(rows, labels):
            return {"weights": np.zeros(rows.shape[1]), "intercepts": np.array([1.0 if labels.all() else -1.0])}, True
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator = self.estimator(params, seed).fit(rows, labels, weights)
        return self.arrays(estimator), not any(issubclass(found.category, ConvergenceWarning) for found in caught)

    def output(self, head: Head, arrays: Mapping[str, Array], rows: Matrix, converged: bool) -> Output:
        (name,), scores = head.targets, self.scores(arrays, rows)
        return Output({name: scores.argmax(axis=1)}, {name: scores}, converged=converged)

    def fit(self, training: Training, picks: Sequence[tuple[Head, Params]]) -> list[Member]:
        order = max(params["word_ngrams"] for _, params in picks)
        counts, names = count_words(training.corpus.texts, order, _stop_words(training.task))
        members = []
        for head, params in picks:
            part = WordPart(counts, names, training.rows, params["word_ngrams"])
            idf = part.weights(params["max_df"], params["idf"])
            rows = weigh(part.train, idf, params["norm"])
            arrays, converged = self.fit_rows(rows, *_examples(training), params, training.seed)
            vocabulary = np.frombuffer("\n".join(part.names[idf > 0]).encode(), np.uint8)
            members.append(Member(head, params, arrays | {"vocabulary": vocabulary, "idf": idf[idf > 0]}, converged))
        return members

    def predict(self, member: Member, query: Query) -> Output:
        return self.output(member.head, member.arrays, _rows(member, query), member.converged)

    def contributions(self, member: Member, query: Query) -> Terms:
        row = _rows(member, query)
        values = row.data * member.arrays["weights"][row.indices]
        return _terms(member, row.indices, values, member.arrays["intercepts"])

    def strongest(self, member: Member, index: TextIndex, most: int) -> Terms:
        weights = member.arrays.get("importances", member.arrays.get("weights", np.zeros(0)))
        ranked = np.argsort(weights)
        columns = np.union1d(ranked[:most], ranked[-most:])
        return _terms(member, columns, weights[columns], np.zeros(1))

    def cost(self, problem: Problem, trials: int) -> Cost:
        words = sum(text.count(" ") + 1 for text in problem.corpus.texts)
        held = 150 * words * max(candidates(problem.space["word_ngrams"]))
        fit = 0.005 + self.seconds_a_word * words
        return Cost(1 + 1e-5 * words, problem.fold_count * fit, fit + 1e-5 * words, held, held)


class WordLogistic(WordVariant):
    name = "word-logistic"
    parameters = _FEATURE_PARAMETERS | {"C": _C, "penalty": Parameter.among("l1", "l2")}
    seconds_a_word = 1.5e-6

    def estimator(self, params: Params, random_state: Any) -> Any:
        from sklearn.linear_model import LogisticRegression

        l1_ratio = float(params["penalty"] == "l1")
        return LogisticRegression(C=params["C"], l1_ratio=l1_ratio, solver="liblinear", random_state=random_state)

    def scores(self, arrays: Mapping[str, Array], rows: Matrix) -> Array:
        probabilities: Array = expit(super().scores(arrays, rows))
        return probabilities


class WordSvm(WordVariant):
    name = "word-svm"
    parameters = _FEATURE_PARAMETERS | {"C": _C}
    seconds_a_word = 1.5e-6

    def estimator(self, params: Params, random_state: Any) -> Any:
        from sklearn.svm import LinearSVC

        return LinearSVC(C=params["C"], random_state=random_state)


class WordForest(WordVariant):
    name = "word-forest"
    parameters = _FEATURE_PARAMETERS | {
        "trees": Parameter(Range(10, 200)),
        "max_features": Parameter.among("sqrt", "log2"),
    }
    scorer_type = ForestScorer
    seconds_a_word = 7e-5

    def estimator(self, params: Params, random_state: Any) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(params["trees"], max_features=params["max_features"], random_state=random_state)

    def arrays(self, estimator: Any) -> dict[str, Array]:
        return forest_arrays(estimator)

    def scores(self, arrays: Mapping[str, Array], rows: Matrix) -> Array:
        return walk_forest(arrays, rows)[0] if "roots" in arrays else (super().scores(arrays, rows) + 1) / 2

    def check(self, member: Member, index: TextIndex) -> None:
        if "roots" in member.arrays:
            check_forest(member.arrays, len(member.arrays["idf"]))

    def contributions(self, member: Member, query: Query) -> Terms:
        """Along each tree's path, a split is credited with the change in probability, so absent words count too."""
        if "roots" not in member.arrays:
            return super().contributions(member, query)
        moves = walk_forest(member.arrays, _rows(member, query))[1]
        prior = member.arrays["probabilities"][member.arrays["roots"], 1].mean(keepdims=True)
        return _terms(member, np.flatnonzero(moves), moves[moves != 0], prior)

    def cost(self, problem: Problem, trials: int) -> Cost:
        forests = 2 * np.prod([len(candidates(problem.space[name])) for name in _FOREST_SETTING])
        cost = super().cost(problem, trials)
        return cost._replace(trial_seconds=cost.trial_seconds * forests / (forests + trials))


def _tally(totals: Array, votes: Array) -> Array:
    """One record for each row: its probabilities summed over all trees, and its label after each tree."""
    tally = np.empty(len(totals), [("totals", float, (2,)), ("votes", bool, votes.shape[1:])])
    tally["totals"], tally["votes"] = totals, votes
    return tally


def _stop_words(task: Task) -> list[str]:
    assert isinstance(task, Detection)
    return task.stop_words


def _examples(training: Training) -> tuple[Array, Array]:
    """The labels and importance weights of the training rows."""
    (labels,) = training.gold.values()
    return labels[training.rows], training.task.weights(training.corpus.take(training.rows))


def _learnable(rows: Matrix, labels: Array) -> bool:
    return bool(rows.shape[1] and labels.any() and not labels.all())


def _vocabulary(member: Member) -> dict[str, int]:
    if not member.unpacked:
        joined = member.arrays["vocabulary"].tobytes().decode()
        member.unpacked["vocabulary"] = {name: column for column, name in enumerate(joined.split("\n")) if name}
    vocabulary: dict[str, int] = member.unpacked["vocabulary"]
    return vocabulary


def _rows(member: Member, query: Query) -> Matrix:
    counts, _ = count_words(query.texts, member.params["word_ngrams"], _stop_words(query.task), _vocabulary(member))
    return weigh(counts, member.arrays["idf"], member.params["norm"])


def _terms(member: Member, columns: Array, values: Array, intercepts: Array) -> Terms:
    names = list(_vocabulary(member))
    ngrams = [Ngram("words", names[column]) for column in columns]
    return Terms(ngrams, values[:, None], intercepts, [{member.head.name: 1}])
