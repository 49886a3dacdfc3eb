"""The binary classifiers of Effland et al. (2018): scikit-learn's own, on word n-grams."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.readers.lines import lines
from gramtune.encoders.encoder import Encoder
from gramtune.member import PredictBatch, Terms
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.words import Matrix, WordPart, count_words, weigh
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import FeatureConfig, Ngram
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import Data, ReadOptions
from gramtune.studyfile.space import Parameter, Params, Range, Space, candidates
from gramtune.tasks.base import Task
from gramtune.tasks.detection import Detection
from gramtune.variants.base import ExactMember, MemberArrays, MemberSpec, Memory, Variant
from gramtune.variants.convergence import watching_convergence
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from gramtune.variants.linear import LinearFit, LinearModel, LinearVariant, Problem
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import HIGHEST_WORD_ORDER

WORD_PARAMETERS = {
    "word_ngrams": Parameter(Range(1, 3), limit=HIGHEST_WORD_ORDER),
    "max_df": Parameter(Range(0.75, 1.0), limit=1),
    "norm": Parameter.among("l1", "l2", "none"),
    "idf": Parameter.among(True, False),
}
_C = Parameter(Range(1e-3, 1e4, log=True))


@dataclass(frozen=True, eq=False)
class WordIndex(TextIndex):
    """The word n-grams of a pool's documents up to one `order`, counted when first needed."""

    corpus: Corpus = field(kw_only=True)
    order: int = field(kw_only=True)
    stop_words: Sequence[str] = field(kw_only=True)

    @cached_property
    def word_counts(self) -> tuple[Matrix, Array]:
        """The counts, and the n-gram of each column."""
        return count_words(self.corpus.texts, self.order, self.stop_words)

    def prepare(self) -> None:
        _ = self.word_counts

    def ngram_count(self, order: int, max_df: float) -> int:
        """How many n-grams up to `order` occur in no more than the share `max_df` of the documents."""
        orders, frequencies = self._orders_and_frequencies
        return int(np.count_nonzero((orders <= order) & (frequencies <= max_df * len(self.corpus))))

    @cached_property
    def _orders_and_frequencies(self) -> tuple[Array, Array]:
        counts, names = self.word_counts
        orders = np.array([name.count(" ") + 1 for name in names], np.int8)
        return orders, np.bincount(counts.indices, minlength=len(names))


def word_part(train: TrainSet, params: Params) -> WordPart:
    """The counts of the n-grams that the training set has. They are sliced once for each order."""
    order = params["word_ngrams"]
    if (WordPart, order) not in train.memo:
        assert isinstance(train.pool.index, WordIndex)
        train.memo[WordPart, order] = WordPart(*train.pool.index.word_counts, train.rows, order)
    part: WordPart = train.memo[WordPart, order]
    return part


def word_features(train: TrainSet, params: Params) -> Matrix:
    """A tf-idf row for each document of the pool."""
    part = word_part(train, params)
    return weigh(part.counts, part.weights(params["max_df"], params["idf"]), params["norm"])


def vocabulary_arrays(train: TrainSet, params: Params) -> dict[str, Array]:
    """What a `WordMember` needs in order to make the `word_features` of new documents."""
    part = word_part(train, params)
    idf = part.weights(params["max_df"], params["idf"])
    return {"vocabulary": np.frombuffer("\n".join(part.names[idf > 0]).encode(), np.uint8), "idf": idf[idf > 0]}


class WordMember(ExactMember):
    """An exact word model. It holds the `vocabulary_arrays`, and the arrays of its variant's `fit_estimator`."""

    variant: "WordVariant"

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        names = self.arrays["vocabulary"].tobytes().decode().split("\n")
        return {name: column for column, name in enumerate(names) if name}

    def rows(self, batch: PredictBatch) -> Matrix:
        order = self.params["word_ngrams"]
        counts, _ = count_words(batch.corpus.texts, order, self.variant.stop_words, self.vocabulary)
        return weigh(counts, self.arrays["idf"], self.params["norm"])

    def scores(self, batch: PredictBatch) -> Scores:
        values = self.variant.score_rows(self.arrays, self.rows(batch))
        return Scores.of_one_target(self.variant.score_kind, self.target.name, values, self.converged)

    def contributions(self, batch: PredictBatch) -> Terms:
        row = self.rows(batch)
        return self.terms(row.indices, row.data * self.arrays["weights"][row.indices], self.arrays["intercepts"])

    def strongest(self, top_n: int) -> Terms:
        weights = self.arrays["importances" if "importances" in self.arrays else "weights"]
        ranked = np.argsort(weights)
        columns = np.union1d(ranked[:top_n], ranked[-top_n:])
        return self.terms(columns, weights[columns], np.zeros(1))

    def terms(self, columns: Array, values: Array, intercepts: Array) -> Terms:
        names = list(self.vocabulary)
        ngrams = [Ngram("words", names[column]) for column in columns]
        return Terms(ngrams, values[:, None], intercepts, {self.target.name: np.ones(1, np.int64)})


class WordVariant(Variant):
    """A scikit-learn classifier of word n-grams. One that is not linear overrides `arrays_of` and `score_rows`."""

    task_type = Detection
    member_type = WordMember
    score_kind = ScoreKind.MARGINS

    def __init__(self, stop_words: Sequence[str] = ()) -> None:
        self.stop_words: Sequence[str] = list(stop_words)

    def configure(self, data: Data, tuning: Corpus, folder: Path, encoders: Sequence[Encoder]) -> Self:
        return type(self)(_read_stop_words(data.stop_words, folder))

    def settings(self) -> dict[str, Any]:
        return {"stop_words": self.stop_words}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(settings["stop_words"])

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        if task.multilabel or [task.score_columns(name) for name in task.targets] != [2]:
            raise InputError(f"`{self.name}` takes one target with two classes. For these targets, use `svm`.")
        return super().tuning_targets(task)

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        return WordIndex(corpus=corpus, order=max(candidates(space["word_ngrams"])), stop_words=self.stop_words)

    def ngram_count(self, pool: TrainPool, params: Params) -> int:
        assert isinstance(pool.index, WordIndex)
        return pool.index.ngram_count(params["word_ngrams"], params["max_df"])

    @abstractmethod
    def estimator(self, params: Params, random_state: Any) -> Any:
        """The unfitted scikit-learn classifier."""

    def arrays_of(self, estimator: Any) -> dict[str, Array]:
        return {"weights": estimator.coef_[0], "intercepts": estimator.intercept_}

    def score_rows(self, arrays: Mapping[str, Array], rows: Matrix) -> Array:
        """(rows, 2) scores of the variant's `score_kind`."""
        return self.scores_of_margins(_margins(arrays, rows))

    def scores_of_margins(self, margins: Array) -> Array:
        return margins

    def fit_estimator(self, rows: Matrix, train: TrainSet, params: Params) -> MemberArrays:
        """Fit on the tf-idf `rows` of the training documents."""
        labels, weights = weighted_labels(train)
        if not can_learn(rows, labels[weights > 0]):
            margin = 1.0 if labels[weights > 0].all() else -1.0
            return MemberArrays({"weights": np.zeros(rows.shape[1]), "intercepts": np.array([margin])})
        with watching_convergence() as convergence:
            estimator = self.estimator(params, train.pool.seed).fit(rows, labels, weights)
        return MemberArrays(self.arrays_of(estimator), convergence.reached)

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        words = sum(text.count(" ") + 1 for text in cv.corpus.texts)
        size = 150 * words * max(candidates(cv.space["word_ngrams"]))
        return Memory(shared_bytes=size, worker_bytes=size)


class LinearWordVariant(WordVariant, LinearVariant):
    def exact_rows(self, train: TrainSet, params: Params) -> Rows:
        return Rows.of_matrix(word_features(train, params), np.float64)

    def feature_arrays(self, train: TrainSet, params: Params) -> dict[str, Array]:
        return vocabulary_arrays(train, params)

    def feature_config(self, params: Params) -> FeatureConfig:
        return FeatureConfig(
            char_ngrams=0,
            word_ngrams=params["word_ngrams"],
            lowercase="all",
            tokens="sklearn",
            norm=params["norm"],
            use_idf=params["idf"],
            stop_words=tuple(self.stop_words),
        )

    def with_weighting(self, params: Params, config: FeatureConfig) -> Params | None:
        if config.tokens != "sklearn":
            return None
        return params | {"norm": config.norm, "idf": config.use_idf}

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        rows = problem.rows.matrix()
        arrays, converged = self.fit_estimator(rows[problem.train.rows], problem.train, spec.params)
        sides = np.array([-1, 1])
        model = LinearModel(arrays["weights"][:, None] * sides, arrays["intercepts"] * sides)
        return LinearFit(
            _margins(arrays, rows[problem.scored]), np.arange(2)[:, None], converged, arrays, lambda: model
        )

    def scores(self, target: TuningTarget, outputs: Array, classes: Array, converged: bool) -> Scores:
        return Scores.of_one_target(self.score_kind, target.name, self.scores_of_margins(outputs), converged)


@dataclass
class _LiblinearLogistic:
    """The very fit of `LogisticRegression(solver="liblinear")`, which scikit-learn 1.10 deprecates.

    The other solvers do not penalise the intercept and stop elsewhere, so they would change the papers' results.
    """

    C: float
    penalty: str
    random_state: Any

    def fit(self, rows: Matrix, labels: Array, sample_weight: Array) -> Self:
        from sklearn.svm._base import _fit_liblinear  # `LinearSVC` is built on this function too.

        self.coef_, self.intercept_, _ = _fit_liblinear(
            rows,
            labels,
            C=self.C,
            fit_intercept=True,
            intercept_scaling=1,
            class_weight=None,
            penalty=self.penalty,
            dual=False,
            verbose=0,
            max_iter=100,
            tol=1e-4,
            random_state=self.random_state,
            loss="logistic_regression",
            sample_weight=sample_weight,
        )
        return self


class WordLogistic(LinearWordVariant):
    name = "word-logistic"
    description = "logistic regression"
    parameters = WORD_PARAMETERS | {"C": _C, "penalty": Parameter.among("l1", "l2")}
    score_kind = ScoreKind.PROBABILITIES

    def estimator(self, params: Params, random_state: Any) -> Any:
        return _LiblinearLogistic(params["C"], params["penalty"], random_state)

    def scores_of_margins(self, margins: Array) -> Array:
        from scipy.special import expit  # `init` starts sooner without it.

        return np.asarray(expit(margins))


class WordSvm(LinearWordVariant):
    name = "word-svm"
    description = "a linear support vector machine"
    parameters = WORD_PARAMETERS | {"C": _C}

    def estimator(self, params: Params, random_state: Any) -> Any:
        from sklearn.svm import LinearSVC

        return LinearSVC(C=params["C"], random_state=random_state)


def _margins(arrays: Mapping[str, Array], rows: Matrix) -> Array:
    """(rows, 2) a linear model's margins for the two classes."""
    margins = rows @ arrays["weights"] + arrays["intercepts"]
    return np.column_stack([-margins, margins])


def weighted_labels(train: TrainSet) -> tuple[Array, Array]:
    """The training documents' class codes and sample weights."""
    (labels,) = train.gold.values()
    return labels[train.rows], train.sample_weight[train.rows]


def can_learn(rows: Matrix, labels: Array) -> bool:
    """scikit-learn refuses rows with no features, or with one class."""
    return bool(rows.shape[1] and labels.any() and not labels.all())


def _read_stop_words(choice: str, folder: Path) -> list[str]:
    if choice == "none":
        return []
    if choice == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    if not (path := folder / Path(choice).expanduser()).is_file():
        raise InputError(f'`stop_words` must be "english", "none" or a file of words, and there is no file {path}.')
    return sorted({word for _, line in lines(path, str(path), ReadOptions()) for word in clean(line).lower().split()})
