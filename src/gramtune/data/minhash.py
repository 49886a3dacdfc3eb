"""MinHash signatures of texts (Broder 1997), of which two texts share the more bands the more words they share.

A study's `.rows.npz` holds signatures, so the way in which they are computed must never change.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np

from gramtune.arrays import compiled
from gramtune.runtime.arrays import Array

BANDS = 32
FEWEST_WORDS = 12
"""In a shorter text, one word may well be all that matters."""
_HASHES_PER_BAND = 4  # Texts whose words have a Jaccard similarity of J agree in a band with probability J⁴.
_TEXTS_PER_BATCH = 10_000
_MULTIPLIERS = np.random.RandomState(0).randint(2**32, size=BANDS * _HASHES_PER_BAND, dtype=np.uint32) | 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_SEPARATOR = 0
_LETTER = 1
_LAST_LETTER = 2
# In scripts without spaces, every character whose code is a multiple of the usual length of a word ends a word.
_WORD_LENGTHS = {"CJK": 2, "HIRAGANA": 3, "KATAKANA": 3, "TIBETAN": 5, "THAI": 5, "LAO": 5, "KHMER": 5, "MYANMAR": 5}


def signatures(texts: Sequence[str]) -> tuple[Array, Array]:
    """The (texts, BANDS) signatures, and the mask of the texts that are long enough to have one."""
    bands = np.zeros((len(texts), BANDS), np.uint16)
    is_long = np.zeros(len(texts), bool)
    for start in range(0, len(texts), _TEXTS_PER_BATCH):
        batch = slice(start, start + _TEXTS_PER_BATCH)
        folded = [text.casefold() for text in texts[batch]]
        characters = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), "<u4")
        counts = np.bincount(characters)
        kinds = np.zeros(len(counts), np.uint8)
        present = np.flatnonzero(counts)
        kinds[present] = [_kind(code) for code in present.tolist()]
        words, word_ends = _word_hashes(characters, np.cumsum(list(map(len, folded))), kinds)
        word_counts = np.diff(word_ends, prepend=0)
        is_long[batch] = word_counts >= FEWEST_WORDS
        # With its text's number in the high bits, one sort puts the repeats of a word in each text side by side.
        numbers = np.repeat(np.arange(len(folded), dtype=np.uint64), word_counts)
        _fill_bands(np.sort(numbers << np.uint64(32) | words), word_ends, _MULTIPLIERS, bands[batch])
    return bands, is_long


def _kind(code: int) -> int:
    character = chr(code)
    if character.isspace() or unicodedata.category(character).startswith("P"):
        return _SEPARATOR
    script, _, _ = unicodedata.name(character, "").partition(" ")
    if script in _WORD_LENGTHS and code % _WORD_LENGTHS[script] == 0:
        return _LAST_LETTER
    return _LETTER


@compiled
def _word_hashes(characters: Array, text_ends: Array, kinds: Array) -> tuple[Array, Array]:
    """A 32-bit hash of every word, text after text, and for each text the place at which its words end."""
    words = np.empty(len(characters), np.uint32)
    word_ends = np.empty(len(text_ends), np.int64)
    count = 0
    start = 0
    for text, end in enumerate(text_ends):
        word = np.uint64(0)
        for place in range(start, end):
            kind = kinds[characters[place]]
            if kind != _SEPARATOR:
                word = (word ^ (word >> np.uint64(29)) ^ np.uint64(characters[place])) * _MIXER
            if word and (kind != _LETTER or place == end - 1):
                words[count] = word >> np.uint64(32)
                count += 1
                word = np.uint64(0)
        word_ends[text] = count
        start = end
    return words[:count], word_ends


@compiled
def _fill_bands(words: Array, word_ends: Array, multipliers: Array, bands: Array) -> None:
    """Each repeat of a word counts as another word, or else long texts with a small vocabulary would all be alike."""
    least = np.empty(len(multipliers), np.uint32)
    start = 0
    for text, end in enumerate(word_ends):
        if end - start >= FEWEST_WORDS:
            least[:] = 2**32 - 1
            repeats = 0
            for place in range(start, end):
                repeats = repeats + 1 if place > start and words[place] == words[place - 1] else 0
                mixed = (np.uint64(np.uint32(words[place])) + (np.uint64(repeats) << np.uint64(20))) * _MIXER
                word = np.uint32(mixed >> np.uint64(32))
                for number in range(len(least)):
                    least[number] = min(least[number], np.uint32(word * multipliers[number]))
            for band in range(BANDS):
                joint = np.uint64(0)
                for number in range(band * _HASHES_PER_BAND, (band + 1) * _HASHES_PER_BAND):
                    joint = (joint ^ np.uint64(least[number])) * _MIXER
                bands[text, band] = joint >> np.uint64(48)
        start = end
