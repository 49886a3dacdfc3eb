"""A model's strongest n-grams, and which n-grams a report may show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from gramtune.data.corpus import Corpus, text_keys
from gramtune.model.ensemble import Ensemble
from gramtune.model.explanation import Evidence, visible
from gramtune.runtime.features import Ngram

NGRAMS_PER_SIDE = 8
_FEWEST_TEXTS = 3

NgramFilter = Callable[[Ngram], bool]


@dataclass(frozen=True)
class NgramTable:
    """The strongest n-grams for and against one output, each as its kind and its visible text."""

    title: str
    sides: list[list[tuple[str, str]]]


def ngram_table(evidence: Evidence) -> NgramTable:
    sides = []
    for terms in evidence.for_and_against(NGRAMS_PER_SIDE):
        sides.append([(ngram.kind, visible(ngram)) for ngram, _ in terms])
    return NgramTable(evidence.title, sides)


def common_ngram_filter(model: Ensemble, training: Corpus, min_texts: int) -> NgramFilter:
    """A test of whether three distinct training texts have an n-gram. A rarer n-gram could give a text away."""
    if not model.holds_training_data and min_texts >= _FEWEST_TEXTS:  # Such a model has no rarer n-gram.
        return lambda _: True
    # One string is searched far faster than many. A key has no line break, unless its text is only white space.
    joined_keys = "\n".join(dict.fromkeys(training.text_keys)) + "\n"

    @cache
    def is_common(ngram: Ngram) -> bool:
        (wanted,) = text_keys([ngram.text])
        if not any(character.isalnum() for character in wanted):  # Spaces and signs alone give nothing away.
            return True
        start = 0
        for _ in range(_FEWEST_TEXTS):
            found = joined_keys.find(wanted, start)
            if found < 0:
                return False
            start = joined_keys.index("\n", found)
        return True

    return is_common
