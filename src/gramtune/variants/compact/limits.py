"""The user's limits on the n-grams of a compact model."""

from dataclasses import dataclass

from gramtune.runtime.errors import InputError


@dataclass(frozen=True)
class NgramLimits:
    """The keys and flags of the same names.

    Attributes:
        max_ngrams: the most n-grams that the model keeps. By default their number follows the data.
        min_texts: the fewest unrelated training texts that must have an n-gram.
    """

    max_ngrams: int | None = None
    min_texts: int = 3

    def __post_init__(self) -> None:
        if self.min_texts < 1 or (self.max_ngrams is not None and self.max_ngrams < 1):
            raise InputError("`max_ngrams` and `min_texts` must be at least 1.")
