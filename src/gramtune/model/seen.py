"""Telling whether a model was trained on many of some texts, without being able to tell that of any single text."""

import base64
import math
from collections.abc import Sequence

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.hashes import text_hashes
from gramtune.runtime.arrays import Array

_P_VALUE = 1e-4


def sketch_of(training: Corpus) -> str:
    """A Bloom filter with one hash and 1.4 bits a text. It is so small that half of all possible texts are in it."""
    texts = _distinct(training)
    size_in_bytes = math.ceil((len(texts) + 1) / math.log(2) / 8)
    bits = np.zeros(8 * size_in_bytes, bool)
    bits[_places(texts, len(bits))] = True
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def share_seen(sketch: str, corpus: Corpus) -> float:
    """The estimated share of the distinct texts that were trained on, or 0 if their hits may well be chance."""
    from scipy.special import bdtrc

    bits = np.unpackbits(np.frombuffer(base64.b64decode(sketch), np.uint8))
    texts = _distinct(corpus)
    if not len(bits) or not texts:
        return 0
    hits = int(bits[_places(texts, len(bits))].sum())
    chance = bits.mean()
    p_value = bdtrc(hits - 1, len(texts), chance)  # the probability of at least so many hits by chance
    if p_value < _P_VALUE:
        return float((hits / len(texts) - chance) / (1 - chance))
    return 0


def _distinct(corpus: Corpus) -> list[str]:
    return [text for text in dict.fromkeys(corpus.text_keys) if text.strip()]


def _places(texts: Sequence[str], size: int) -> Array:
    """Each text's bit in a filter of `size` bits."""
    return np.asarray(text_hashes(texts) % size)
