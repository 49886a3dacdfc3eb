"""Which n-grams a model uses."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple


class Stream(IntEnum):
    """A way to read a text as a sequence of symbols."""

    CHARACTERS = 0
    WORDS = 1
    LOWER_WORDS = 2


Orders = dict[Stream, int]
"""The highest n-gram order of each stream."""


class Setting(NamedTuple):
    """The parameters that decide a trial's features."""

    char_ngrams: int
    word_ngrams: int
    lowercase: str
    sublinear_tf: bool

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Setting":
        return cls(*(params[name] for name in cls._fields))

    @property
    def word_stream(self) -> Stream:
        return Stream.LOWER_WORDS if self.lowercase == "words" else Stream.WORDS

    @property
    def orders(self) -> Orders:
        return {Stream.CHARACTERS: self.char_ngrams, self.word_stream: self.word_ngrams}


def covering_orders(settings: Iterable[Setting]) -> Orders:
    """The least that must be counted to serve all of `settings`."""
    orders: Orders = {}
    for setting in settings:
        for stream, order in setting.orders.items():
            orders[stream] = max(order, orders.get(stream, 0))
    return dict(sorted(orders.items()))
