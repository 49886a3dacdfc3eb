"""What `ridge*` and the n-gram SVMs share: the features of Çöltekin (2020), and members that are linear in them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import ClassVar

from gramtune.data.corpus import Corpus
from gramtune.member import OutputCodes, PredictBatch, Terms
from gramtune.ngrams.counting.matches import ColumnWeights, DualModel, common_weights
from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import FeatureConfig, Orders, covering_orders
from gramtune.studyfile.space import Choice, Parameter, Params, Range, Space, candidates
from gramtune.variants.base import ExactMember
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from gramtune.variants.linear import LinearVariant

HIGHEST_WORD_ORDER = 10
NGRAM_PARAMETERS = {
    "char_ngrams": Parameter(Range(2, 9), limit=20, takes_zero=True),
    "word_ngrams": Parameter(Range(2, 5), limit=HIGHEST_WORD_ORDER, takes_zero=True),
    "lowercase": Parameter(Choice(("words", "none")), allowed=("words", "none", "all")),
    "sublinear_tf": Parameter(Choice((False,)), allowed=(False, True)),
    "tokens": Parameter(Choice(("whitespace",)), allowed=("whitespace", "punctuation")),
}
INIT_NGRAMS = {
    "char_ngrams": {"low": 2, "high": 5},
    "word_ngrams": {"low": 1, "high": 2},
    "lowercase": "all",
    "tokens": "punctuation",
    "sublinear_tf": True,
}


def all_configs(space: Space) -> list[FeatureConfig]:
    names = [name for name in FeatureConfig._fields if name in space]
    combinations = product(*(candidates(space[name]) for name in names))
    return [FeatureConfig.of(dict(zip(names, values, strict=True))) for values in combinations]


def ngram_occurrences(cv: CrossValidation) -> int:
    """About how many occurrences of n-grams a search counts in the tuning texts."""
    characters = sum(map(len, cv.corpus.texts))
    words = sum(text.count(" ") + 1 for text in cv.corpus.texts)
    orders = covering_orders(all_configs(cv.space))
    return sum(order * (characters if stream.of_characters else words) for stream, order in orders.items())


class NgramVariant(LinearVariant):
    """A linear model of character and word n-grams. With `by_row`, it sees each row of a document as one text."""

    by_row: ClassVar[bool] = False
    transposes_counts: ClassVar[bool] = False

    def exact_rows(self, train: TrainSet, params: Params) -> Rows:
        return train.tfidf(params)

    def feature_config(self, params: Params) -> FeatureConfig:
        return FeatureConfig.of(params)

    def ngram_count(self, pool: TrainPool, params: Params) -> int:
        return pool.index.counts.ngram_count(FeatureConfig.of(params))

    def with_weighting(self, params: Params, config: FeatureConfig) -> Params | None:
        if config.tokens not in NGRAM_PARAMETERS["tokens"].allowed:
            return None
        return params | {"lowercase": config.lowercase, "tokens": config.tokens, "sublinear_tf": config.sublinear_tf}

    def instances(self, corpus: Corpus) -> Sequence[str]:
        return corpus.row_texts if self.by_row else corpus.texts

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        if not (orders := covering_orders(all_configs(space))):
            raise InputError(f"`{self.name}` has no features: `char_ngrams` and `word_ngrams` are both 0; raise one.")
        return TextIndex(self.instances(corpus), orders, self.transposes_counts)


class NgramMember(ExactMember):
    """An exact n-gram model. It holds the arrays `training` and `coefficients` of a `DualModel`, and `intercepts`."""

    variant: NgramVariant
    thread_safe = True

    @property
    @abstractmethod
    def codes(self) -> OutputCodes: ...

    @property
    def orders(self) -> Orders:
        return FeatureConfig.of(self.params).orders

    @property
    def dual_model(self) -> DualModel:
        return DualModel(FeatureConfig.of(self.params), self.arrays["training"], self.arrays["coefficients"])

    def check(self) -> None:
        model = self.dual_model
        texts = len(self.index.texts)
        codes, *_ = self.codes.values()
        if model.training.shape != (texts,) or (len(model.coefficients), model.outputs) != (texts, len(codes)):
            raise ValueError("the coefficients do not match the texts")
        if model.naive_bayes and model.naive_bayes.in_class.shape != (texts, len(model.naive_bayes.offsets)):
            raise ValueError("the classes' rows do not match the texts")
        if model.naive_bayes and len(model.naive_bayes.offsets) != len(codes):
            raise ValueError("the column scales do not match the classes")

    def linear_outputs(self, batch: PredictBatch) -> Array:
        """(texts, outputs) the predicted values or margins, with their intercepts."""
        matches = self.index.matches(batch, self.variant.by_row)
        outputs: Array = matches.outputs(self._weights) + self.arrays["intercepts"]
        return outputs

    def contributions(self, batch: PredictBatch) -> Terms:
        ngrams, terms = self.index.matches(batch, by_row=False).contributions(self._weights)
        return Terms(ngrams, terms, self.arrays["intercepts"], self.codes)

    def strongest(self, top_n: int) -> Terms:
        return Terms(*common_weights(self.index.counts, self.dual_model, top_n), self.arrays["intercepts"], self.codes)

    @cached_property
    def _weights(self) -> ColumnWeights:
        return ColumnWeights(self.index.counts, self.dual_model)
