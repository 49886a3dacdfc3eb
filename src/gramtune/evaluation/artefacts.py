"""Noticing that a model relies on n-grams that the test texts lack. No test label is read."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from scipy.special import bdtr

from gramtune.model.explanation import Evidence, visible
from gramtune.runtime.features import Ngram, punctuation_pattern

_NGRAMS_PER_SIDE = 6
_MOST_TEXTS = 3000
_LEAST_TRAINING_SHARE = 0.05
_TIMES_RARER = 5
_P_VALUE = 1e-5
_MOST_NAMED = 3


def artefact_warnings(strongest: Sequence[Evidence], train: Sequence[str], test: Sequence[str]) -> Iterator[str]:
    """A warning, if strong n-grams that are common in the training texts are far rarer in the test texts."""
    sides = (side for evidence in strongest for side in evidence.for_and_against(_NGRAMS_PER_SIDE))
    terms = sorted(chain.from_iterable(sides), key=lambda term: -abs(term[1]))
    train_texts = _Texts(train)
    test_texts = _Texts(test)
    suspects = []
    for ngram in dict.fromkeys(ngram for ngram, _ in terms):
        share = train_texts.count(ngram) / train_texts.size
        if share >= _LEAST_TRAINING_SHARE:
            in_test = test_texts.count(ngram)
            if in_test * _TIMES_RARER < share * test_texts.size and bdtr(in_test, test_texts.size, share) < _P_VALUE:
                suspects.append((ngram, f"{visible(ngram)!r} ({share:.0%} against {in_test / test_texts.size:.1%})"))
    if suspects:
        more = f" and {len(suspects) - _MOST_NAMED} more" if len(suspects) > _MOST_NAMED else ""
        spacing = any(re.search(r"\s\s", ngram.text) for ngram, _ in suspects)
        hint = 'Set `whitespace = "collapse"` under [data].' if spacing else "Check how the two sets were made."
        yield (
            "The model leans on n-grams that are far rarer in the test texts than in the training texts: "
            f"{', '.join(text for _, text in suspects[:_MOST_NAMED])}{more}. They may be an artefact of the training "
            f"data, which the CV score rewards and new texts will not. {hint}"
        )


class _Texts:
    """An even sample of some texts, in which n-grams are looked up as written and in lower case."""

    def __init__(self, texts: Sequence[str]) -> None:
        sample = texts[:: -(-len(texts) // _MOST_TEXTS)]
        self.size = len(sample)
        self._characters = [(text, text.lower()) for text in sample]
        self._words = [_spaced(text) for text in sample]

    def count(self, ngram: Ngram) -> int:
        """How many of the texts have the n-gram."""
        if ngram.kind == "words":
            spaced = _spaced(ngram.text)
            return sum(spaced in text for text in self._words)
        wanted = ngram.text
        return sum(wanted in text or wanted in lowered for text, lowered in self._characters)


def _spaced(text: str) -> str:
    return f" {' '.join(punctuation_pattern().findall(text.lower()))} "
