"""Lower-casing and tokenising in compiled code, with the results of Python's `str` and `re`."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Tokens, is_combining_mark

# The kinds of character. 0 stands for a code point that has not been classified yet.
_WORD = 1
_MARK = 2
_OTHER = 3
_SPACE = 4
_KIND_BITS = 3
_KIND_MASK = (1 << _KIND_BITS) - 1


class TokenRule(NamedTuple):
    """A token begins at a character of a kind up to `opening`, and continues over kinds up to `continuing`.

    Any other visible character stands alone. Tokens of fewer than `shortest` characters are dropped.
    """

    opening: int
    continuing: int
    shortest: int


RULES: dict[Tokens, TokenRule] = {
    "whitespace": TokenRule(_OTHER, _OTHER, 1),
    "punctuation": TokenRule(_WORD, _MARK, 1),
    "sklearn": TokenRule(_WORD, _MARK, 2),
}
STOCK_RULE = TokenRule(_WORD, _WORD, 2)
"""scikit-learn's default pattern itself, which ends a word at a combining mark."""

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ divided by the golden ratio: the multiplier of Fibonacci hashing."""


class Packed(NamedTuple):
    """Sequences of integers, laid end to end."""

    values: Array  # (positions,) uint32
    starts: Array  # (sequences + 1,) int64, where each sequence begins in `values`


def code_points(texts: Sequence[str]) -> Packed:
    """The texts' code points, read-only. A lone surrogate is a code point like any other."""
    values = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    return Packed(values, np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1))


def characters_of(texts: Sequence[str], points: Packed, lowercase: bool) -> tuple[Packed, Array]:
    """The characters of texts whose code points are `points`, and the kind of each character."""
    if lowercase and _has_irregular_lower_case("".join(texts)):
        points = code_points([text.lower() for text in texts])
        lowercase = False
    table = _character_table(lowercase)
    values = np.empty(len(points.values), np.uint32)
    kinds = np.empty(len(points.values), np.uint8)
    while not _translate(points.values, table, values, kinds):
        for point in set(points.values[kinds == 0].tolist()):
            character = chr(point).lower() if lowercase else chr(point)
            table[point] = ord(character) << _KIND_BITS | _kind(character)
    return Packed(values, points.starts), kinds


def _has_irregular_lower_case(text: str) -> bool:
    """The lower case of Σ depends on its neighbours, and the lower case of İ is two characters. No table gives them."""
    return "Σ" in text or "İ" in text


@cache
def _character_table(lowercase: bool) -> Array:
    """Each code point's replacement and kind.

    Classifying all of Unicode would slow every start, so an entry is filled when a text first needs it. Threads need
    no lock for that, because an entry is one machine word and all of them would write the same value.
    """
    return np.zeros(sys.maxunicode + 1, np.uint32)


def _kind(character: str) -> int:
    if character.isalnum() or character == "_":
        return _WORD
    if character.isspace():
        return _SPACE
    return _MARK if is_combining_mark(character) else _OTHER


def spaced_words(characters: Packed, kinds: Array, tokens: Tokens) -> Packed:
    """The texts with one space before each token, and no other white space."""
    values = np.empty(2 * len(kinds), np.uint32)
    starts = np.zeros(len(characters.starts), np.int64)
    opening, continuing, _ = RULES[tokens]
    _space_words(opening, continuing, *characters, kinds, values, starts)
    return Packed(values[: starts[-1]], starts)


def numbered_tokens(texts: Sequence[str], rule: TokenRule, lowercase: bool) -> tuple[Packed, list[str]]:
    """The texts' tokens as numbers from 1, in the order of their first occurrence, and each number's token."""
    characters, kinds = characters_of(texts, code_points(texts), lowercase)
    begins = np.empty(len(kinds), np.uint32)
    ends = np.empty(len(kinds), np.uint32)
    starts = np.zeros(len(characters.starts), np.int64)
    _find_tokens(*rule, characters.starts, kinds, begins, ends, starts)
    begins = begins[: starts[-1]]
    ends = ends[: starts[-1]]
    table = np.zeros((1 << (2 * len(begins)).bit_length(), 2), np.uint32)
    first_places = np.empty(len(begins), np.uint32)
    _number_tokens(table, characters.values, begins, ends, first_places)

    is_first = first_places == begins + 1
    number_at = np.zeros(len(kinds) + 1, np.uint32)
    number_at[first_places[is_first]] = np.arange(1, is_first.sum() + 1)
    spelled = str(characters.values.astype("<u4", copy=False).data, "utf-32-le", "surrogatepass")
    tokens = [spelled[begin:end] for begin, end in zip(begins[is_first].tolist(), ends[is_first].tolist(), strict=True)]
    return Packed(number_at[first_places], starts), tokens


class Lexicon:
    """Gives a number to each token of some word n-grams, and 0 to every other token. `ngrams` holds those numbers.

    All the tokens are spelled out in one array, and a token's number is one more than the position of its first
    occurrence there. Stop words come first, so their numbers are the lowest.
    """

    def __init__(self, ngrams: Sequence[str], tokens: Tokens, stop_words: Sequence[str]) -> None:
        self._rule = RULES[tokens]
        # A stop word with a space in it equals no token, and its parts must not become stop words.
        stop_words = [word for word in stop_words if " " not in word]
        entries = [*stop_words, *ngrams]
        self._spellings = code_points([" ".join([*entries, ""])]).values.copy()
        entry_starts = np.cumsum([0, *map(len, entries)]) + np.arange(len(entries) + 1)
        token_starts = np.concatenate([[0], np.flatnonzero(self._spellings == ord(" ")) + 1])
        self._last_stop_word = int(entry_starts[len(stop_words)])
        self._table = np.zeros((1 << (2 * len(token_starts)).bit_length(), 2), np.uint32)
        numbers = np.empty(len(token_starts) - 1, np.uint32)
        begins = token_starts[:-1].astype(np.uint32)
        ends = (token_starts[1:] - 1).astype(np.uint32)
        _number_tokens(self._table, self._spellings, begins, ends, numbers)
        skipped = len(stop_words)
        self.ngrams = Packed(numbers[skipped:], np.searchsorted(token_starts[skipped:], entry_starts[skipped:]))

    def tokenize(self, characters: Packed, kinds: Array) -> Packed:
        """Each text's token numbers, without its stop words."""
        numbers = np.empty(len(kinds), np.uint32)
        starts = np.zeros(len(characters.starts), np.int64)
        _tokenize(self._table, self._spellings, self._last_stop_word, *self._rule, *characters, kinds, numbers, starts)
        return Packed(numbers[: starts[-1]], starts)


# The kernels index with unsigned integers, which spares numba's test for a negative index.


@compiled
def _translate(points: Array, table: Array, values: Array, kinds: Array) -> bool:
    """Fill `values` and `kinds`, and say whether the table knew every code point."""
    complete = True
    for at in range(len(points)):
        entry = table[points[at]]
        values[at] = entry >> _KIND_BITS
        kinds[at] = entry & _KIND_MASK
        complete &= entry != 0
    return complete


@compiled
def _token_slot(table: Array, spellings: Array, characters: Array, begin: int, end: int) -> np.uint64:
    """The row (number, length) of `table` for the token `characters[begin:end]`, or the free row where it belongs."""
    digest = np.uint64(0)
    mask = np.uint64(len(table) - 1)
    for at in range(begin, end):
        digest = (digest + characters[np.uint64(at)]) * GOLDEN
    slot = (digest >> np.uint64(32)) & mask
    while table[slot, 0]:
        if table[slot, 1] == end - begin:
            at = begin
            offset = np.int64(table[slot, 0]) - 1 - begin
            while at < end and characters[np.uint64(at)] == spellings[np.uint64(at + offset)]:
                at += 1
            if at == end:
                break
        slot = (slot + np.uint64(1)) & mask
    return slot


@compiled
def _number_tokens(table: Array, spellings: Array, begins: Array, ends: Array, numbers: Array) -> None:
    """Give each token one more than the position of its first occurrence in `spellings`."""
    for token in range(len(numbers)):
        begin: Any = np.int64(begins[token])
        end: Any = np.int64(ends[token])
        slot = _token_slot(table, spellings, spellings, begin, end)
        if not table[slot, 0]:
            table[slot, 0] = begin + 1
            table[slot, 1] = end - begin
        numbers[token] = table[slot, 0]


@compiled
def _find_tokens(
    opening: int, continuing: int, shortest: int, text_starts: Array, kinds: Array, begins: Array, ends: Array,
    starts: Array,
) -> None:  # fmt: skip
    size = 0
    for text in range(len(text_starts) - 1):
        at = text_starts[text]
        end = text_starts[text + 1]
        while at < end:
            begin = at
            at = _token_end(opening, continuing, kinds, begin, end)
            if kinds[np.uint64(begin)] != _SPACE and at - begin >= shortest:
                begins[np.uint64(size)] = begin
                ends[np.uint64(size)] = at
                size += 1
        starts[text + 1] = size


@compiled
def _token_end(opening: int, continuing: int, kinds: Array, begin: int, text_end: int) -> int:
    at = begin + 1
    if kinds[np.uint64(begin)] <= opening:
        while at < text_end and kinds[np.uint64(at)] <= continuing:
            at += 1
    return at


@compiled
def _tokenize(
    table: Array,
    spellings: Array,
    last_stop_word: int,
    opening: int,
    continuing: int,
    shortest: int,
    characters: Array,
    text_starts: Array,
    kinds: Array,
    numbers: Array,
    starts: Array,
) -> None:
    size = 0
    for text in range(len(text_starts) - 1):
        at = text_starts[text]
        end = text_starts[text + 1]
        while at < end:
            begin = at
            at = _token_end(opening, continuing, kinds, begin, end)
            if kinds[np.uint64(begin)] != _SPACE and at - begin >= shortest:
                number = table[_token_slot(table, spellings, characters, begin, at), 0]
                numbers[np.uint64(size)] = number
                size += (number == 0) | (number > last_stop_word)
        starts[text + 1] = size


@compiled
def _space_words(
    opening: int, continuing: int, characters: Array, text_starts: Array, kinds: Array, spaced: Array, starts: Array
) -> None:
    size = 0
    for text in range(len(text_starts) - 1):
        in_token = False
        for at in range(text_starts[text], text_starts[text + 1]):
            kind = kinds[np.uint64(at)]
            if not (in_token and kind <= continuing):
                in_token = kind <= opening
                if kind == _SPACE:
                    continue
                spaced[np.uint64(size)] = ord(" ")
                size += 1
            spaced[np.uint64(size)] = characters[np.uint64(at)]
            size += 1
        starts[text + 1] = size
