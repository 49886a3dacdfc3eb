"""A model's strongest n-grams, and which n-grams a report may show."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np

from gramtune.data.corpus import Corpus, text_keys
from gramtune.evaluation.whole_words import WholeWords
from gramtune.model.ensemble import Ensemble
from gramtune.model.explanation import Evidence, visible
from gramtune.runtime.features import Ngram

CANDIDATES_PER_SIDE = 32  # Many of these are pieces of the same word, and become one entry.
FEWEST_TEXTS = 3
_NGRAMS_PER_SIDE = 8
_WORDS_PER_SIDE = 6  # The other places go to pieces, which are harder to read but may show an artefact.

NgramFilter = Callable[[Ngram], bool]


@dataclass(frozen=True)
class NgramTable:
    """The strongest n-grams for and against one output, each as its kind and its visible text."""

    title: str
    sides: list[list[tuple[str, str]]]


def ngram_table(evidence: Evidence, words: WholeWords) -> NgramTable:
    """The pieces of one word can have weights of both signs. The word is then listed only on its stronger side."""
    terms_by_side = list(evidence.for_and_against(CANDIDATES_PER_SIDE))
    balances = defaultdict[str, float](float)
    for sign, terms in zip((1, -1), terms_by_side, strict=True):
        for ngram, weight in terms:
            balances[words.whole(ngram).text.strip().lower()] += sign * abs(weight)

    sides = []
    for sign, terms in zip((1, -1), terms_by_side, strict=True):
        ngrams = [ngram for ngram in words.joined(terms) if sign * balances[ngram.text.strip().lower()] > 0]
        whole_words = [ngram for ngram in ngrams if ngram.kind == "words"][:_WORDS_PER_SIDE]
        others = [ngram for ngram in ngrams if ngram not in whole_words]
        sides.append([(ngram.kind, visible(ngram)) for ngram in (whole_words + others)[:_NGRAMS_PER_SIDE]])
    return NgramTable(evidence.title, sides)


def common_ngram_filter(model: Ensemble, training: Corpus, min_texts: int) -> NgramFilter:
    """A test of whether three unrelated training texts have an n-gram. A rarer n-gram could give a text away."""
    if not model.holds_training_data and min_texts >= FEWEST_TEXTS:  # Such a model has no rarer n-gram.
        return lambda _: True
    # One string is searched far faster than many. A line break keeps a match from spanning two texts.
    rows = np.unique(training.first_equals)
    keys = [training.text_keys[row] + "\n" for row in rows.tolist()]
    joined_keys = "".join(keys)
    ends = list(accumulate(map(len, keys)))

    @cache
    def is_common(ngram: Ngram) -> bool:
        (wanted,) = text_keys([ngram.text])
        if not any(character.isalnum() for character in wanted):  # Spaces and signs alone give nothing away.
            return True
        seen: list[set[int]] = [set() for _ in training.relations]
        start = 0
        while min(map(len, seen)) < FEWEST_TEXTS:
            found = joined_keys.find(wanted, start)
            if found < 0:
                return False
            place = bisect_right(ends, found)
            for numbers, relation in zip(seen, training.relations, strict=True):
                numbers.add(relation[rows[place]])
            start = ends[place]
        return True

    return is_common
