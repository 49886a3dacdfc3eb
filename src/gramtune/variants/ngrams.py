"""What `ridge*` and `svm*` share: the features of Çöltekin (2020), and members that are linear in them."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.features.matches import ColumnWeights, DualModel, common_weights
from gramtune.features.setting import Setting, Stream, covering_orders
from gramtune.studyfile.space import Choice, Parameter, Params, Range, Space, candidates
from gramtune.variants.contract import Member, Problem, Query, Terms, TextIndex, Variant

HIGHEST_WORD_ORDER = 10
FEATURE_PARAMETERS = {
    "char_ngrams": Parameter(Range(2, 9), limit=20),
    "word_ngrams": Parameter(Range(2, 5), limit=HIGHEST_WORD_ORDER),
    "lowercase": Parameter.among("words", "none"),
    "sublinear_tf": Parameter(Choice((False,)), allowed=(False, True)),
}
BROAD_FEATURES = {
    "char_ngrams": {"low": 1, "high": 6},
    "word_ngrams": {"low": 1, "high": 3},
    "sublinear_tf": [False, True],
}


def all_settings(space: Space) -> list[Setting]:
    return [Setting(*values) for values in product(*(candidates(space[name]) for name in Setting._fields))]


class Volume(NamedTuple):
    """How many n-gram occurrences a problem has: all that are counted, and those of an average trial."""

    counted: float
    per_trial: float

    @classmethod
    def of(cls, problem: Problem) -> "Volume":
        characters = sum(map(len, problem.corpus.texts))
        words = sum(text.count(" ") + 1 for text in problem.corpus.texts)
        settings = all_settings(problem.space)
        counted = sum(
            order * (characters if stream is Stream.CHARACTERS else words)
            for stream, order in covering_orders(settings).items()
        )
        used = [setting.char_ngrams * characters + setting.word_ngrams * words for setting in settings]
        return cls(counted, sum(used) / len(used))

    @property
    def counting_seconds(self) -> float:
        return 7e-8 * self.counted


class NgramVariant(Variant):
    """Its members hold the arrays `training`, `coefficients` (see `DualModel`) and `intercepts`."""

    def extremes(self, space: Space) -> list[Params]:
        return [setting._asdict() for setting in all_settings(space)]

    def index(self, corpus: Corpus, params: Sequence[Params]) -> TextIndex:
        return TextIndex(self.instances(corpus), covering_orders(map(Setting.of, params)))

    @abstractmethod
    def output_classes(self, member: Member) -> list[dict[str, int]]:
        """The class codes that each of the member's outputs speaks for."""

    def check(self, member: Member, index: TextIndex) -> None:
        model, texts = _dual_model(member), len(index.texts)
        if model.training.shape != (texts,) or model.coefficients.shape != (texts, len(self.output_classes(member))):
            raise ValueError("the coefficients do not match the texts")

    def linear_outputs(self, member: Member, query: Query) -> Array:
        outputs: Array = query.matches.outputs(_weights(member, query.index)) + member.arrays["intercepts"]
        return outputs

    def contributions(self, member: Member, query: Query) -> Terms:
        ngrams, terms = query.matches.contributions(_weights(member, query.index))
        return Terms(ngrams, terms, member.arrays["intercepts"], self.output_classes(member))

    def strongest(self, member: Member, index: TextIndex, most: int) -> Terms:
        ngrams, weights = common_weights(index.counts, _dual_model(member), most)
        return Terms(ngrams, weights, member.arrays["intercepts"], self.output_classes(member))


def _weights(member: Member, index: TextIndex) -> ColumnWeights:
    if not member.unpacked:
        member.unpacked["weights"] = ColumnWeights(index.counts, _dual_model(member))
    weights: ColumnWeights = member.unpacked["weights"]
    return weights


def _dual_model(member: Member) -> DualModel:
    return DualModel(Setting.of(member.params), member.arrays["training"], member.arrays["coefficients"])
