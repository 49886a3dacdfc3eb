"""Long lists of strings without a Python object for each: holding them, and finding them in texts with numpy.

Strings are compared by a 64-bit polynomial hash, as in Karp and Rabin (1987), which numpy computes for all parts of a
text at once. In a list of a million strings, about one search in 10¹³ finds a wrong one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from .arrays import Array

_BASE = 0x9E3779B97F4A7C15  # It is odd, so it has an inverse modulo 2⁶⁴.
_BETWEEN_TEXTS = 0x110000  # No character has this code, so no string is found across two texts.
_STORED_POWERS = 2**15
_STRINGS_PER_BLOCK = 4096


class PackedStrings(Sequence[str]):
    """Strings that are joined in blocks. They take a fifth of the memory of a list.

    Attributes:
        blocks: each has some strings as one, and their lengths.
    """

    def __init__(self, lists: Iterable[Sequence[str]]) -> None:
        self.blocks = [("".join(strings), np.fromiter(map(len, strings), np.int32)) for strings in lists]

    @classmethod
    def of(cls, strings: Sequence[str]) -> "PackedStrings":
        if isinstance(strings, cls):
            return strings
        starts = range(0, len(strings), _STRINGS_PER_BLOCK)
        return cls(strings[start : start + _STRINGS_PER_BLOCK] for start in starts)

    def __len__(self) -> int:
        return sum(len(lengths) for _, lengths in self.blocks)

    def __iter__(self) -> Iterator[str]:
        for joined, lengths in self.blocks:
            for start, end in pairwise(accumulate(lengths.tolist(), initial=0)):
                yield joined[start:end]

    def __contains__(self, string: object) -> bool:
        if string == "":
            return not all(lengths.all() for _, lengths in self.blocks)
        return super().__contains__(string)

    def __getitem__(self, place: Any) -> Any:
        """This walks through the strings before `place`, so it is only fit for messages."""
        return next(islice(self, range(len(self))[place], None))

    def lengths(self) -> list[int]:
        """The distinct lengths, in ascending order."""
        return sorted({length for _, lengths in self.blocks for length in np.bincount(lengths).nonzero()[0].tolist()})


class HashedTexts:
    """Some texts in a row, each followed by a separator. The hash of any part of them takes constant time.

    Attributes:
        codes: (places,) the code points.
        rows: (places,) the number of the text that each place belongs to.
        ends: (texts,) the place of each text's separator.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        sizes = np.array([len(text) + 1 for text in texts], np.intp)
        joined = "\n".join(texts) + "\n"
        self.codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
        self.rows = np.arange(len(texts)).repeat(sizes)
        self.ends = sizes.cumsum() - 1
        self.codes[self.ends] = _BETWEEN_TEXTS

        powers, self._inverse_powers = _POWERS if len(joined) <= _STORED_POWERS else _powers(len(joined))
        terms = (self.codes + 1) * powers[: len(joined)]  # With the 1, a NUL character counts too.
        self._sums = np.zeros(len(joined) + 1, np.uint64)
        terms.cumsum(out=self._sums[1:])

    def hashes(self, starts: Array, ends: Array) -> Array:
        """The hashes of the parts from each start to just before its end."""
        hashes: Array = (self._sums.take(ends) - self._sums.take(starts)) * self._inverse_powers.take(starts)
        return hashes

    def window_hashes(self, length: int) -> Array:
        """The hashes of all parts of this length, by their starts."""
        differences = self._sums[length:] - self._sums[:-length]
        hashes: Array = differences * self._inverse_powers[: len(differences)]
        return hashes


def _powers(count: int) -> tuple[Array, Array]:
    """The base to the powers 1, 2, 3, ..., and to the powers 0, -1, -2, ..., modulo 2⁶⁴."""
    inverses = np.full(count, pow(_BASE, -1, 2**64), np.uint64)
    inverses[0] = 1
    return np.full(count, _BASE, np.uint64).cumprod(), inverses.cumprod()


_POWERS = _powers(_STORED_POWERS)


class StringTable:
    """Finds the places of strings in a list, from their hashes. It never changes, so threads can share it."""

    def __init__(self, strings: PackedStrings) -> None:
        hashes = []
        for joined, lengths in strings.blocks:
            ends = lengths.cumsum()
            hashes.append(HashedTexts([joined]).hashes(ends - lengths, ends))
        hashes.append(np.array([2**64 - 1], np.uint64))  # Every search ends at this hash, at the latest.
        self._hashes = np.concatenate(hashes)
        del hashes
        self._places = self._hashes.argsort().astype(np.int32)
        self._hashes.sort()

        # The highest bits of a hash are its bucket. There are over twice as many buckets as strings.
        self._shift = np.uint64(63 - len(self._hashes).bit_length())
        bucket_steps: Array = np.diff(self._buckets(self._hashes).astype(np.int32), prepend=np.int32(-1))
        self._first_in_bucket = np.arange(len(self._hashes), dtype=np.int32).repeat(bucket_steps)

    def find(self, hashes: Array) -> tuple[Array, Array]:
        """The indices of the `hashes` that are in the table, and the places of their strings in the list."""
        # Most hashes are settled by the first entry of their bucket. Only the others need a binary search.
        entries = self._first_in_bucket.take(self._buckets(hashes))
        stored = self._hashes.take(entries)
        unsettled = (stored < hashes).nonzero()[0]
        later_entries = self._hashes.searchsorted(hashes.take(unsettled))
        entries[unsettled] = later_entries
        stored[unsettled] = self._hashes.take(later_entries)
        found = (stored == hashes).nonzero()[0]
        return found, self._places.take(entries.take(found))

    def repeated_place(self) -> int | None:
        """The place of a string that the list has twice, if there is any."""
        repeats = (self._hashes[1:] == self._hashes[:-1]).nonzero()[0]
        return int(self._places[repeats[0]]) if len(repeats) else None

    def _buckets(self, hashes: Array) -> Array:
        return (hashes >> self._shift).view(np.int64)
