"""Which n-grams a model uses, and the patterns that find its words. A combining mark belongs to the word before it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cache
from itertools import chain, groupby
from typing import Any, NamedTuple

# Unicode has combining marks in its first two planes, and among the variation selectors.
_CODES_THAT_MAY_BE_MARKS = (range(0x20000), range(0xE0100, 0xE01F0))


class Stream(IntEnum):
    """A way to read a text as a sequence of symbols. Words end at white space, and tokens also at punctuation."""

    CHARACTERS = 0
    WORDS = 1
    LOWER_WORDS = 2
    LOWER_CHARACTERS = 3
    TOKENS = 4
    LOWER_TOKENS = 5

    @property
    def of_characters(self) -> bool:
        return self in (Stream.CHARACTERS, Stream.LOWER_CHARACTERS)

    @property
    def lowercased(self) -> bool:
        return self in (Stream.LOWER_CHARACTERS, Stream.LOWER_WORDS, Stream.LOWER_TOKENS)


Orders = dict[Stream, int]
"""The highest n-gram order of each stream."""


class Ngram(NamedTuple):
    kind: str
    text: str


class FeatureConfig(NamedTuple):
    """The parameters that decide a trial's features.

    A new field needs a default that gives the old behaviour, because stored studies and models lack it.
    """

    char_ngrams: int
    word_ngrams: int
    lowercase: str
    sublinear_tf: bool
    tokens: str = "whitespace"

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "FeatureConfig":
        return cls(**{name: params[name] for name in cls._fields if name in params})

    @property
    def character_stream(self) -> Stream:
        return Stream.LOWER_CHARACTERS if self.lowercase == "all" else Stream.CHARACTERS

    @property
    def word_stream(self) -> Stream:
        if self.tokens == "punctuation":
            return Stream.TOKENS if self.lowercase == "none" else Stream.LOWER_TOKENS
        return Stream.WORDS if self.lowercase == "none" else Stream.LOWER_WORDS

    @property
    def orders(self) -> Orders:
        """A stream whose order is 0 is left out."""
        orders = {self.character_stream: self.char_ngrams, self.word_stream: self.word_ngrams}
        return {stream: order for stream, order in orders.items() if order}


def covering_orders(configs: Iterable[FeatureConfig]) -> Orders:
    """The least that must be counted to serve all of `configs`."""
    orders: Orders = {}
    for config in configs:
        for stream, order in config.orders.items():
            orders[stream] = max(order, orders.get(stream, 0))
    return dict(sorted(orders.items()))


@cache
def word_pattern() -> re.Pattern[str]:
    """Two or more word characters, as scikit-learn's default has it."""
    return re.compile(rf"\w[\w{_marks()}]+")


@cache
def punctuation_pattern() -> re.Pattern[str]:
    """A run of word characters, or any one other character that is not white space."""
    return re.compile(rf"\w[\w{_marks()}]*|\S")


@cache
def _marks() -> str:
    """The combining marks as ranges of a character class, which match far faster than a list of them."""
    runs = groupby(map(chr, chain(*_CODES_THAT_MAY_BE_MARKS)), key=lambda sign: unicodedata.category(sign)[0] == "M")
    return "".join(f"{run[0]}-{run[-1]}" for run in (list(signs) for is_mark, signs in runs if is_mark))
