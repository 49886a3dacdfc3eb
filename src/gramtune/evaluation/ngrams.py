"""Which n-grams a report may show: like a compact model, only those that three distinct training texts have."""

from collections.abc import Callable
from functools import cache

from gramtune.data.corpus import Corpus, text_keys
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.features import Ngram

_FEWEST_TEXTS = 3


def commonness_test(model: Ensemble, training: Corpus) -> Callable[[Ngram], bool]:
    if not model.holds_training_data:
        return lambda _: True
    # One string is searched far faster than many. No bare text has a line break, unless it has only white space.
    joined = "\n".join(dict.fromkeys(training.text_keys)) + "\n"

    @cache
    def is_common(ngram: Ngram) -> bool:
        (wanted,) = text_keys([ngram.text])
        start = 0
        if not any(map(str.isalnum, wanted)):  # Spaces and signs alone give nothing away.
            return True
        for _ in range(_FEWEST_TEXTS):
            if (found := joined.find(wanted, start)) < 0:
                return False
            start = joined.index("\n", found)
        return True

    return is_common
