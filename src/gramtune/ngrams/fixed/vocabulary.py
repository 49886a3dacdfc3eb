"""Tf-idf over a fixed list of n-grams, which is all that an exported model knows of its training texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.ngrams.config import FeatureConfig, Ngram
from gramtune.ngrams.fixed.lexicon import Tokens
from gramtune.ngrams.fixed.lookup import Lowercase, NgramLookup, Norm
from gramtune.ngrams.words import Matrix, count_words


class Vectorizing(NamedTuple):
    """How a linear variant turns a text into a row."""

    char_ngrams: int
    word_ngrams: int
    lowercase: Lowercase
    tokens: Tokens
    sublinear_tf: bool = False
    norm: Norm = "l2"
    use_idf: bool = True
    stop_words: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The columns are the character n-grams, followed by the word n-grams."""

    vectorizing: Vectorizing
    characters: Sequence[str]
    words: Sequence[str]

    @classmethod
    def learn(cls, texts: Sequence[str], vectorizing: Vectorizing, min_texts: int, most: int) -> "Vocabulary":
        """The `most` commonest n-grams among those that occur in at least `min_texts` texts."""
        characters, words, lowercase, tokens, *_ = vectorizing
        if tokens == "sklearn":
            counts, names = count_words(texts, words, vectorizing.stop_words)
            frequencies = np.bincount(counts.indices, minlength=len(names))
            return cls(vectorizing, [], names[_commonest(frequencies, min_texts, most)].tolist())
        config = FeatureConfig(characters, words, lowercase, False, tokens)
        return cls(vectorizing, *_common_ngrams(texts, config, min_texts, most))

    def __len__(self) -> int:
        return len(self.characters) + len(self.words)

    @cached_property
    def lookup(self) -> NgramLookup:
        _, _, lowercase, tokens, *_, stop_words = self.vectorizing
        return NgramLookup(self.characters, self.words, lowercase=lowercase, tokens=tokens, stop_words=stop_words)

    def ngram(self, column: int) -> Ngram:
        if column < len(self.characters):
            return Ngram("characters", self.characters[column])
        return Ngram("words", self.words[column - len(self.characters)])

    def take(self, columns: Array) -> "Vocabulary":
        """`columns` must ascend."""
        ngrams = [self.ngram(column).text for column in columns.tolist()]
        count = (columns < len(self.characters)).sum()
        return replace(self, characters=ngrams[:count], words=ngrams[count:])

    def term_frequencies(self, texts: Sequence[str]) -> Matrix:
        rows = self.lookup.counts(texts).astype(np.float32)
        if self.vectorizing.sublinear_tf:
            rows.data = 1 + np.log(rows.data)
        return rows


def _common_ngrams(texts: Sequence[str], config: FeatureConfig, least: int, most: int) -> tuple[list[str], list[str]]:
    """The character and the word n-grams. Only those that are kept ever become strings."""
    from gramtune.ngrams.counting.counts import Counts  # Predicting starts sooner without it.

    counts = Counts(texts, config.orders)
    column_frequencies = np.diff(counts.starts)
    by_stream = [column_frequencies[trie.column[1:]] for trie in counts.tries.values()]
    is_kept = np.zeros(sum(map(len, by_stream)), bool)
    is_kept[_commonest(np.concatenate(by_stream), least, most)] = True

    ngrams: dict[bool, list[str]] = {True: [], False: []}
    for (stream, trie), kept in zip(counts.tries.items(), np.split(is_kept, [len(by_stream[0])]), strict=False):
        nodes = 1 + np.flatnonzero(kept)
        ngrams[stream.of_characters] = sorted(trie.symbols.spell(trie.position[nodes], trie.orders(nodes)))
    return ngrams[True], ngrams[False]


def _commonest(frequencies: Array, least: int, most: int) -> Array:
    frequent = np.flatnonzero(frequencies >= least)
    return np.sort(frequent[np.argsort(-frequencies[frequent], kind="stable")[:most]])
