"""`vector-svm` and `vector-ridge`: linear models of a text's weighted sum of pretrained word vectors."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gramtune.member import PredictBatch, Terms
from gramtune.ngrams.fixed.subwords import SubwordLookup
from gramtune.ngrams.words import weigh
from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.subwords import Spelling, Subwords
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.regression import Regression
from gramtune.variants.base import ExactMember, MemberArrays, MemberSpec, Memory, portfolio_table
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseVariant
from gramtune.variants.dense_ridge import DenseRidge
from gramtune.variants.dense_svm import DenseSvm
from gramtune.variants.inputs import TrainPool, TrainSet
from gramtune.variants.linear import LinearFit, LinearModel, LinearVariant, Problem
from gramtune.variants.member import Scores
from gramtune.variants.one_vs_rest import CLASS_WEIGHT
from gramtune.wordvectors.sums import CountedTexts, VectorSums
from gramtune.wordvectors.table import VectorTable


class VectorMember(ExactMember):
    """An exact model of word vectors. Like a compact model, it has weights for the subwords and needs no vectors.

    Its arrays are the `subwords` as the bytes of a JSON list, their `costs` and `root_idf`, the `classes` of its fit,
    (subwords, outputs) `weights`, and `intercepts`.
    """

    variant: "VectorVariant"
    holds_training_data = False

    def check(self) -> None:
        self._subwords.check()
        size = len(self._subwords)
        shapes = [self.arrays[name].shape for name in ("root_idf", "weights")]
        if shapes != [(size,), (size, len(self.arrays["classes"]))]:
            raise ValueError("the weights do not match the subwords")

    def scores(self, batch: PredictBatch) -> Scores:
        rows = self._rows(batch)
        columns = np.unique(rows.indices)
        outputs = rows[:, columns] @ self.arrays["weights"][columns] + self.arrays["intercepts"]
        return self.variant.scores(self.target, outputs, self.arrays["classes"], self.converged)

    def contributions(self, batch: PredictBatch) -> Terms:
        row = self._rows(batch)
        terms = row.data[:, None] * self.arrays["weights"][row.indices]
        names = [self._subwords.ngram(column) for column in row.indices]
        return Terms(names, terms, self.arrays["intercepts"], self.scores(batch).codes)

    def _rows(self, batch: PredictBatch) -> Any:
        """The members of one variant have the same subwords, so the first of them counts for all."""
        frequencies = batch.shared(self.variant, lambda: self._lookup.term_frequencies(batch.corpus.texts))
        return weigh(frequencies, self.arrays["root_idf"], "l2")

    @cached_property
    def _subwords(self) -> Subwords:
        return Subwords(self.variant.spelling, json.loads(self.arrays["subwords"].tobytes()), self.arrays["costs"])

    @cached_property
    def _lookup(self) -> SubwordLookup:
        return SubwordLookup(self._subwords)


class VectorVariant(LinearVariant):
    """A linear model of `VectorSums`. Its fits have a weight for each dimension of the vectors.

    Attributes:
        head: the dense variant whose solver and targets it shares.
        table: is set by `with_table`. A variant that was read from a model file has none, and only predicts.
    """

    member_type = VectorMember
    reads_word_vectors = True
    head: DenseVariant
    table: VectorTable

    def __init__(self, spelling: Spelling | None = None, digest: str = "", min_texts: int = 1) -> None:
        self.spelling = spelling or Spelling()
        self.digest = digest
        self.min_texts = min_texts
        self._latest_count: CountedTexts | None = None

    def with_table(self, table: VectorTable, min_texts: int) -> Self:
        variant = type(self)(table.subwords.spelling, table.digest, min_texts)
        variant.table = table
        return variant

    def with_min_texts(self, min_texts: int) -> Self:
        return self if min_texts == self.min_texts else self.with_table(self.table, min_texts)

    def settings(self) -> dict[str, Any]:
        return {"spelling": self.spelling._asdict(), "digest": self.digest, "min_texts": self.min_texts}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(Spelling(**settings["spelling"]), settings["digest"], settings["min_texts"])

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return self.head.tuning_targets(task)

    def prepare(self, pool: TrainPool) -> None:
        """The folds and the final fit have different pools of the same texts, which are counted once."""
        if self.digest in pool.memo:
            return
        if self._latest_count is None or self._latest_count.texts is not pool.corpus.texts:
            self._latest_count = CountedTexts(self.table, pool.corpus.texts)
        pool.memo[self.digest] = self._latest_count

    def sums(self, train: TrainSet) -> VectorSums:
        key = (self.digest, self.min_texts)
        if key not in train.memo:
            self.prepare(train.pool)
            relations = train.pool.corpus.relations
            train.memo[key] = VectorSums.fit(train.pool.memo[self.digest], train.rows, relations, self.min_texts)
        sums: VectorSums = train.memo[key]
        return sums

    def exact_rows(self, train: TrainSet, params: Params) -> Array:
        return self.sums(train).rows

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        train = problem.train
        key = (self.name, self.digest, self.min_texts, problem.warm)
        if key not in train.memo:
            train.memo[key] = self.head.solver(problem.rows[train.rows], train, problem.warm)
        arrays, converged = train.memo[key](spec)
        model = LinearModel(arrays["weights"][:-1], arrays["weights"][-1])
        outputs = problem.rows[problem.scored] @ model.weights + model.intercepts
        return LinearFit(outputs, arrays["classes"], converged, arrays, lambda: model)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        sums = self.sums(train)
        shared = {
            "subwords": np.frombuffer(json.dumps(self.table.subwords.texts).encode(), np.uint8),
            "costs": self.table.subwords.costs,
            "root_idf": sums.root_idf,
        }
        members = []
        for spec in specs:
            fit = self.fit_rows(Problem(train, partial(self.exact_rows, train, spec.params)), spec)
            model = fit.model()
            weights = sums.subword_weights(model.weights if self.numeric else model.weights.astype(np.float32))
            arrays = {"weights": weights, "intercepts": model.intercepts, "classes": fit.classes}
            members.append(MemberArrays(shared | arrays, fit.converged))
        return members

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        rows = 4 * len(cv.corpus) * self.table.dimension
        vectors = 4 * min(len(self.table.subwords), 20 * len(cv.corpus)) * self.table.dimension
        return Memory(shared_bytes=vectors, worker_bytes=(2 * cv.data.fold_count + 2) * rows + vectors)


class VectorSvm(VectorVariant):
    name = "vector-svm"
    description = "a linear support vector machine on a text's weighted sum of word vectors"
    task_type = Classification
    head = DenseSvm()
    parameters: Mapping[str, Parameter] = {"C": Parameter(Range(0.01, 10.0, log=True)), "class_weight": CLASS_WEIGHT}
    init_space = {"C": {"low": 0.01, "high": 10, "log": True}, "class_weight": ["none", "balanced"]}  # noqa: RUF012
    portfolio = portfolio_table(("C", "class_weight"), (0.5, "balanced"), (0.1, "balanced"), (2, "none"))


class VectorRidge(VectorVariant):
    name = "vector-ridge"
    description = "ridge regression on a text's weighted sum of word vectors"
    task_type = Regression
    head = DenseRidge()
    has_cheap_trials = True
    parameters: Mapping[str, Parameter] = {"alpha": Parameter(Range(0.01, 1000.0, log=True))}
    portfolio = portfolio_table(("alpha",), (2,), (8,), (0.5,))
