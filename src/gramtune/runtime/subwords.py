"""Cutting texts into the subwords of a pretrained vocabulary, with no tokenizer library.

One rule serves WordPiece, byte-pair and unigram vocabularies. A word that is a subword stays whole. Any other word is
cut into the subwords with the lowest total cost, as in Kudo (2018).
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .features import Ngram, Tokens, token_pattern
from .tfidf import term_frequency, unit_length

SKIPPING_COST = 1_000_000
"""The cost of leaving out a character. It is higher than the cost of any subword."""


class Spelling(NamedTuple):
    """How a text is rewritten and split into words, to match the spelling of a vocabulary.

    Attributes:
        tokens: where a word ends, as in `FeatureConfig`.
        nfkc: whether compatibility characters, such as ligatures, are replaced.
    """

    tokens: Tokens = "whitespace"
    lowercase: bool = False
    strip_accents: bool = False
    nfkc: bool = False

    def apply(self, text: str) -> str:
        if self.nfkc:
            text = unicodedata.normalize("NFKC", text)
        if self.lowercase:
            text = text.lower()
        if self.strip_accents and not text.isascii():
            text = unicodedata.normalize("NFD", text).translate(_WITHOUT_ACCENTS)
        return text


class _WithoutAccents(dict[int, int | None]):
    """A table for `str.translate` that removes non-spacing marks. It looks up each code point once."""

    def __missing__(self, point: int) -> int | None:
        self[point] = None if unicodedata.category(chr(point)) == "Mn" else point
        return self[point]


_WITHOUT_ACCENTS = _WithoutAccents()


@dataclass(frozen=True, eq=False)
class Subwords:
    """A pretrained vocabulary. It is public, and tells nothing of any training text.

    Attributes:
        texts: distinct subwords. Those that start a word begin with a space.
        costs: (subwords,) whole numbers, which are lower for likelier subwords.
    """

    spelling: Spelling
    texts: Sequence[str]
    costs: Array

    def __len__(self) -> int:
        return len(self.texts)

    def ngram(self, column: int) -> Ngram:
        return Ngram("subword", self.texts[column])

    def check(self) -> None:
        """Raise a `ValueError` if no lookup can be built. A vocabulary may come from a damaged file."""
        has_costs = self.costs.shape == (len(self),) and self.costs.dtype.kind == "i"
        if not (has_costs and all(self.texts) and self.spelling.tokens in ("whitespace", "punctuation")):
            raise ValueError("the subwords are damaged")


class PlainSubwordLookup:
    """Finds subwords in plain Python. gramtune also has a faster, compiled lookup with the same results."""

    def __init__(self, subwords: Subwords) -> None:
        self._spelling = subwords.spelling
        self._columns = {text: column for column, text in enumerate(subwords.texts)}
        self._costs = subwords.costs.tolist()
        self._longest = max(map(len, subwords.texts), default=0)

    def find(self, text: str) -> list[int]:
        """The columns of the text's subwords, in the order of the text."""
        columns = []
        for word in token_pattern(self._spelling.tokens).findall(self._spelling.apply(text)):
            columns += self._cut(" " + word)
        return columns

    def outputs(self, texts: Sequence[str], root_idf: Array, weights: Array) -> Array:
        """(texts, outputs) each text's row of weighted subwords, of unit length, times (subwords, outputs) weights."""
        outputs = np.zeros((len(texts), weights.shape[1]))
        for row, text in enumerate(texts):
            columns, counts = np.unique(np.array(self.find(text), np.int64), return_counts=True)
            values = term_frequency(counts, sublinear=True) * root_idf[columns]
            outputs[row] = unit_length(values, "l2") @ weights[columns]
        return outputs

    def _cut(self, word: str) -> list[int]:
        """Of equally cheap cuts, the cut that starts with the longest subword wins."""
        if word in self._columns:
            return [self._columns[word]]
        # For each start: the lowest cost of the rest of the word, and where the first subword of that cut ends.
        totals = [0] * (len(word) + 1)
        ends = [0] * len(word)
        for start in reversed(range(len(word))):
            totals[start] = totals[start + 1] + SKIPPING_COST
            ends[start] = start + 1
            for end in range(start + 1, min(start + self._longest, len(word)) + 1):
                column = self._columns.get(word[start:end])
                if column is not None and self._costs[column] + totals[end] <= totals[start]:
                    totals[start] = self._costs[column] + totals[end]
                    ends[start] = end

        columns = []
        start = 0
        while start < len(word):
            subword = word[start : ends[start]]
            if subword in self._columns:
                columns.append(self._columns[subword])
            start = ends[start]
        return columns
