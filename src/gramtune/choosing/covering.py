"""Choosing a few texts so that every other text has a similar one among them: greedy facility location."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from gramtune.ngrams.words import count_tokens, weigh
from gramtune.runtime.arrays import Array
from gramtune.runtime.tfidf import smooth_idf, term_frequency

_MOST_TEXTS_AT_ONCE = 4000  # Their similarities take 64 MB.
_LONGEST_TEXT = 1000  # in characters; the beginning tells enough of what a text is about


def covering_rows(texts: Sequence[str], count: int) -> Array:
    """The numbers of `count` texts that cover all `texts`, the most useful first."""
    if count >= len(texts):
        return np.arange(len(texts))
    parts = math.ceil(len(texts) / _MOST_TEXTS_AT_ONCE)
    chosen = np.zeros(count, np.int64)
    for part in range(parts):  # Each part has every so-many-th text, and fills every so-many-th place.
        places = _greedy_cover(_similarities(texts[part::parts]), len(chosen[part::parts]))
        chosen[part::parts] = part + parts * np.array(places, np.int64)
    return chosen


def _similarities(texts: Sequence[str]) -> Array:
    """(texts, texts) the cosines under `TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)`."""
    word_counts, words = count_tokens([text.strip()[:_LONGEST_TEXT].lower().split() for text in texts])
    ngrams_by_word, _ = count_tokens([_character_ngrams(f" {word} ") for word in words])
    counts = word_counts @ ngrams_by_word
    counts.data = term_frequency(counts.data, sublinear=True)
    rows = weigh(counts, smooth_idf(np.bincount(counts.indices), len(texts)), "l2").astype(np.float32)
    return np.asarray((rows @ rows.T).toarray())


def _character_ngrams(word: str) -> list[str]:
    return [word[start : start + length] for length in (2, 3, 4) for start in range(len(word) - length + 1)]


def _greedy_cover(similarities: Array, count: int) -> list[int]:
    """Keep adding the text that most raises the sum of every text's similarity to its nearest chosen text.

    A text's gain can only shrink, so it is computed again only when the text leads by its last gain (Minoux 1978).
    """
    nearest = np.zeros(len(similarities), similarities.dtype)
    queue = [(-gain, row) for row, gain in enumerate(similarities.sum(axis=1).tolist())]
    heapq.heapify(queue)
    chosen: list[int] = []
    while len(chosen) < count:
        _, row = heapq.heappop(queue)
        gain = float(np.maximum(similarities[row] - nearest, 0).sum())
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, row))
        else:
            chosen.append(row)
            nearest = np.maximum(nearest, similarities[row])
    return chosen
