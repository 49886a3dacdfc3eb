"""Cutting texts into the subwords of a pretrained vocabulary, with no tokenizer library.

One rule serves WordPiece, byte-pair and unigram vocabularies. A word that is a subword stays whole. Any other word is
cut into the subwords with the lowest total cost, as in Kudo (2018).
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .features import Ngram, Tokens, split_into_tokens
from .strings import HashedTexts, PackedStrings, StringTable
from .tfidf import Counts, count, weighted_outputs

SKIPPING_COST = 1_000_000
"""The cost of leaving out a character. It is higher than the cost of any subword."""
_MOST_CACHED_WORDS = 10_000
_LONGEST_CACHED_WORD = 40
_PLACES_AT_ONCE = 2**14  # This bounds the memory that a very long word takes.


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
        if not (has_costs and "" not in self.texts and self.spelling.tokens in ("whitespace", "punctuation")):
            raise ValueError("the subwords are damaged")


class PlainSubwordLookup:
    """Finds subwords with numpy. gramtune also has a faster, compiled lookup with the same results."""

    def __init__(self, subwords: Subwords) -> None:
        texts = PackedStrings.of(subwords.texts)
        self._spelling = subwords.spelling
        self._table = StringTable(texts)
        self._costs = subwords.costs
        self._longest = max(texts.lengths(), default=1)
        self._recent_cuts: dict[str, list[int]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no word of the texts that were predicted."""
        return vars(self) | {"_recent_cuts": {}}

    def find(self, texts: Sequence[str]) -> list[list[int]]:
        """The columns of each text's subwords, in the order of the text."""
        words_by_text = split_into_tokens([self._spelling.apply(text) for text in texts], self._spelling.tokens)
        cuts = self._cached_cuts(set(chain.from_iterable(words_by_text)))
        return [list(chain.from_iterable(map(cuts.__getitem__, words))) for words in words_by_text]

    def outputs(self, texts: Sequence[str], root_idf: Array, weights: Array) -> Array:
        """(texts, outputs) each text's row of weighted subwords, of unit length, times (subwords, outputs) weights."""
        return weighted_outputs(texts, self._counts, root_idf, weights, sublinear=True, norm="l2")

    def _counts(self, texts: Sequence[str]) -> Counts:
        by_text = self.find(texts)
        rows = np.arange(len(texts)).repeat([len(columns) for columns in by_text])
        return count(rows, np.fromiter(chain.from_iterable(by_text), np.int32), len(texts))

    def _cached_cuts(self, words: set[str]) -> dict[str, list[int]]:
        """Like `_cuts`. Most words recur, so their cuts are kept for a while."""
        recent = self._recent_cuts
        cuts = {word: recent[word] for word in words if word in recent}
        new_cuts = self._cuts([word for word in words if word not in cuts])
        if len(recent) > _MOST_CACHED_WORDS:
            recent = {}  # Another thread may be reading the old dict, so it is replaced and not emptied.
            self._recent_cuts = recent
        recent.update({word: cut for word, cut in new_cuts.items() if len(word) <= _LONGEST_CACHED_WORD})
        return cuts | new_cuts

    def _cuts(self, words: list[str]) -> dict[str, list[int]]:
        """The columns of each word's subwords."""
        if not words:
            return {}
        hashed = HashedTexts([" " + word for word in words])
        starts = np.concatenate([[0], hashed.ends[:-1] + 1])
        whole, columns = self._table.find(hashed.hashes(starts, hashed.ends))
        cuts = {words[number]: [column] for number, column in zip(whole.tolist(), columns.tolist(), strict=True)}
        if len(cuts) == len(words):
            return cuts

        # A subword may start at any place of the other words, and reach to the end of its word.
        word_ends = hashed.ends.copy()
        word_ends[whole] = 0
        reaches = word_ends.take(hashed.rows) - np.arange(len(hashed.rows))
        reaches = np.minimum(np.maximum(reaches, 0), self._longest)
        choices = self._cheapest_subwords(hashed, reaches)
        for word, place, word_end in zip(words, starts.tolist(), word_ends.tolist(), strict=True):
            cut = cuts.setdefault(word, [])
            while place < word_end:
                if choice := choices[place]:
                    place, column = choice
                    cut.append(column)
                else:
                    place += 1
        return cuts

    def _cheapest_subwords(self, hashed: HashedTexts, reaches: Array) -> list[tuple[int, int] | None]:
        """For each place, the end and the column of the subword that begins the cheapest cut of the rest of its word.

        None means that the character is left out. Of equally cheap cuts, the one with the longest first subword wins.

        Args:
            reaches: for each place, the greatest length of a subword that starts there.
        """
        best_savings = [0] * len(reaches)
        choices: list[tuple[int, int] | None] = [None] * len(reaches)
        place = len(reaches) - 1
        best = 0
        for start, end, saving, column in self._candidates(hashed, reaches):
            while place > start:  # Leaving a character out saves just what the rest saves.
                best_savings[place] = best
                place -= 1
            saving += best_savings[end]
            if saving >= best:
                best = saving
                choices[start] = (end, column)
        return choices

    def _candidates(self, hashed: HashedTexts, reaches: Array) -> Iterator[tuple[int, int, int, int]]:
        """The start, end, saving and column of each subword within reach: the last start first, then the shortest.

        A subword's saving is how much less it costs than leaving out its characters, so the cheapest cut saves most.
        """
        for first in reversed(range(0, len(reaches), _PLACES_AT_ONCE)):
            of_block = reaches[first : first + _PLACES_AT_ONCE]
            starts = np.arange(first, first + len(of_block)).repeat(of_block)
            ends = starts + of_block.cumsum().repeat(of_block) - np.arange(len(starts))
            found, columns = self._table.find(hashed.hashes(starts, ends))
            starts = starts.take(found)
            ends = ends.take(found)
            savings = (ends - starts) * SKIPPING_COST - self._costs.take(columns)
            yield from zip(*(array[::-1].tolist() for array in (starts, ends, savings, columns)), strict=True)
