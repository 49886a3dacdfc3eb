"""Which n-grams a model uses, and the patterns that find its words. A combining mark belongs to the word before it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from itertools import chain, groupby
from typing import Any, Literal, NamedTuple

Lowercase = Literal["none", "words", "all"]
Tokens = Literal["whitespace", "punctuation", "sklearn"]
Norm = Literal["l2", "l1", "none"]

# Unicode has combining marks in its first two planes, and among the variation selectors.
_CODES_THAT_MAY_BE_MARKS = (range(0x20000), range(0xE0100, 0xE01F0))
_FROM_THE_FIRST_MARK_ON = re.compile(r"[^\x00-\u02ff]")
_TOKENS_WITHOUT_MARKS = {"punctuation": re.compile(r"\w+|\S"), "sklearn": re.compile(r"\w\w+")}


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
    """A feature, as an explanation names it. An n-gram's `kind` is "characters", "words" or "subword"."""

    kind: str
    text: str


class FeatureConfig(NamedTuple):
    """How a text becomes a row of tf-idf features.

    A new field needs a default that gives the old behaviour, because stored studies and models lack it.

    Attributes:
        char_ngrams, word_ngrams: the highest order of each kind of n-gram, or 0 for none of that kind.
        lowercase: which n-grams are taken from `text.lower()` instead of the text.
        sublinear_tf: whether 1 + log(count) stands in for the count.
        tokens: "whitespace" is `str.split`. With "punctuation", a token is a word character with the word characters
            and combining marks after it, or any other visible character. "sklearn" keeps only those of these tokens
            that have two or more characters.
        norm: the row's norm, taken over the character and word n-grams together.
        stop_words: tokens that are removed before word n-grams are formed.
    """

    char_ngrams: int
    word_ngrams: int
    lowercase: Lowercase
    sublinear_tf: bool = False
    tokens: Tokens = "whitespace"
    norm: Norm = "l2"
    use_idf: bool = True
    stop_words: tuple[str, ...] = ()

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "FeatureConfig":
        """The config in a trial's parameters."""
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
        """The highest order of each stream that the config reads."""
        orders = {self.character_stream: self.char_ngrams, self.word_stream: self.word_ngrams}
        return {stream: order for stream, order in orders.items() if order}


def covering_orders(configs: Iterable[FeatureConfig]) -> Orders:
    """The lowest orders that must be counted to serve all of `configs`."""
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
    ranges = []
    for is_mark, run in groupby(map(chr, chain(*_CODES_THAT_MAY_BE_MARKS)), key=is_combining_mark):
        if is_mark:
            marks = list(run)
            ranges.append(f"{marks[0]}-{marks[-1]}")
    return "".join(ranges)


def is_combining_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def token_pattern(tokens: Tokens) -> re.Pattern[str]:
    """The pattern whose matches are the tokens of a text."""
    if tokens == "whitespace":
        return re.compile(r"\S+")
    if tokens == "punctuation":
        return punctuation_pattern()
    return word_pattern()


def split_into_tokens(texts: Sequence[str], tokens: Tokens) -> list[list[str]]:
    """Each text's matches of `token_pattern`. Most texts have no combining mark, and take a much faster pattern."""
    if tokens == "whitespace":
        return [text.split() for text in texts]
    by_text = []
    for text in texts:
        has_marks = not text.isascii() and any(map(is_combining_mark, _FROM_THE_FIRST_MARK_ON.findall(text)))
        pattern = token_pattern(tokens) if has_marks else _TOKENS_WITHOUT_MARKS[tokens]
        by_text.append(pattern.findall(text))
    return by_text
