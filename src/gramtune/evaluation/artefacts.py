"""Noticing that a model relies on n-grams that the test texts lack. No test label is read."""

import math
import re
from collections.abc import Sequence
from functools import cached_property

from scipy.special import bdtr

from gramtune.model.explanation import Evidence, visible
from gramtune.runtime.features import Ngram, punctuation_pattern

_NGRAMS_PER_SIDE = 6
_MOST_TEXTS = 3000
_LEAST_TRAINING_SHARE = 0.05
_TIMES_RARER = 5
_P_VALUE = 1e-5
_MOST_NAMED = 3


def artefact_warnings(strongest: Sequence[Evidence], train: Sequence[str], test: Sequence[str]) -> list[str]:
    """A warning, if strong n-grams that are common in the training texts are far rarer in the test texts."""
    train_sample = _Sample(train)
    test_sample = _Sample(test)
    descriptions = {}
    for ngram in _strongest_first(strongest):
        if train_sample.most_texts_with(ngram) / train_sample.size < _LEAST_TRAINING_SHARE:
            continue
        train_share = train_sample.texts_with(ngram) / train_sample.size
        if train_share < _LEAST_TRAINING_SHARE:
            continue
        test_count = test_sample.texts_with(ngram)
        is_far_rarer = test_count * _TIMES_RARER < train_share * test_sample.size
        if is_far_rarer and bdtr(test_count, test_sample.size, train_share) < _P_VALUE:
            test_share = test_count / test_sample.size
            descriptions[ngram] = f"{visible(ngram)!r} ({train_share:.0%} against {test_share:.1%})"
    if not descriptions:
        return []

    named = ", ".join(list(descriptions.values())[:_MOST_NAMED])
    if len(descriptions) > _MOST_NAMED:
        named += f" and {len(descriptions) - _MOST_NAMED} more"
    hint = "Check how the two sets were made."
    if any(re.search(r"\s\s", ngram.text) for ngram in descriptions):
        hint = 'Set `whitespace = "collapse"` under [data].'
    return [
        f"The model leans on n-grams that are far rarer in the test texts than in the training texts: {named}. They "
        "may be an artefact of how the training data was collected, and then the out-of-fold score is too high for "
        f"new texts. {hint}"
    ]


def _strongest_first(strongest: Sequence[Evidence]) -> list[Ngram]:
    terms = []
    for evidence in strongest:
        terms_for, terms_against = evidence.for_and_against(_NGRAMS_PER_SIDE)
        terms += terms_for + terms_against
    terms.sort(key=lambda term: -abs(term[1]))
    return list(dict.fromkeys(ngram for ngram, _ in terms))


class _Sample:
    """An even sample of some texts, in which n-grams are looked up as written and in lower case."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts[:: math.ceil(len(texts) / _MOST_TEXTS)]
        self.size = len(self._texts)

    def texts_with(self, ngram: Ngram) -> int:
        """How many of the texts have the n-gram."""
        if ngram.kind == "words":
            wanted = _spaced_words(ngram.text)
            return sum(wanted in words for words in self._words)
        wanted = ngram.text
        return sum(wanted in text or wanted in lower for text, lower in zip(self._texts, self._lower, strict=True))

    def most_texts_with(self, ngram: Ngram) -> int:
        """An upper bound on `texts_with`. It searches one string, and so rules out most n-grams far sooner."""
        if ngram.kind == "words":
            return self._joined_words.count(_spaced_words(ngram.text))
        return self._joined_texts.count(ngram.text.casefold())

    @cached_property
    def _lower(self) -> list[str]:
        return [text.lower() for text in self._texts]

    @cached_property
    def _words(self) -> list[str]:
        return [_spaced_words(text) for text in self._texts]

    @cached_property
    def _joined_texts(self) -> str:
        return "\0".join(self._texts).casefold()

    @cached_property
    def _joined_words(self) -> str:
        return "\0".join(self._words)


def _spaced_words(text: str) -> str:
    """The text's words in lower case, with one space before and after each."""
    return f" {' '.join(punctuation_pattern().findall(text.lower()))} "
