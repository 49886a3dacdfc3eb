"""Choosing the n-grams of a vocabulary from the training texts."""

from collections.abc import Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.words import count_words
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.vocabulary import Vocabulary


def learn_vocabulary(texts: Sequence[str], config: FeatureConfig, min_texts: int, most: int) -> Vocabulary:
    """The `most` commonest n-grams among those that occur in at least `min_texts` texts."""
    if config.tokens == "sklearn":
        counts, names = count_words(texts, config.word_ngrams, config.stop_words)
        frequencies = np.bincount(counts.indices, minlength=len(names))
        return Vocabulary(config, [], names[_commonest(frequencies, min_texts, most)].tolist())
    return Vocabulary(config, *_common_ngrams(texts, config, min_texts, most))


def _common_ngrams(texts: Sequence[str], config: FeatureConfig, least: int, most: int) -> tuple[list[str], list[str]]:
    """The character and the word n-grams. Only those that are kept ever become strings."""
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
