"""Texts as one array of integer symbols, so that counting never touches a Python string."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, count, repeat

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Stream, punctuation_pattern

END = 0
"""Closes each text."""
_UNKNOWN = -1


class Symbols:
    """One stream of some texts: its `values`, with `END` after each text, and the texts' (texts + 1,) `starts` there.

    With `like`, words get the numbers that they have there, and new words match nothing.
    """

    def __init__(self, texts: Sequence[str], stream: Stream, like: "Symbols | None" = None) -> None:
        self.stream = stream
        self._numbers: dict[str, int] = {}
        if stream.lowercased:
            texts = [text.lower() for text in texts]
        if stream.of_characters:
            lengths = [len(text) for text in texts]
            encoded = "".join(texts).encode("utf-32-le", "surrogatepass")
            values = np.frombuffer(encoded, "<i4").astype(np.int32) + 1
        else:
            by_pattern = stream in (Stream.TOKENS, Stream.LOWER_TOKENS)
            split = [punctuation_pattern().findall(text) if by_pattern else text.split() for text in texts]
            lengths = [len(words) for words in split]
            if like is None:
                distinct = dict.fromkeys(chain.from_iterable(split))
                self._numbers = dict(zip(distinct, count(1)))
            known = self._numbers if like is None else like._numbers
            numbers = map(known.get, chain.from_iterable(split), repeat(_UNKNOWN))  # `map` is faster than a loop.
            values = np.fromiter(numbers, np.int32, sum(lengths))
        self._words = ["", *self._numbers]
        ends = np.cumsum(lengths, dtype=np.int64)
        self.values: Array = np.insert(values, ends, END)
        self.starts: Array = np.concatenate([[0], ends + np.arange(1, len(texts) + 1)])

    def spell(self, positions: Array, orders: Array) -> list[str]:
        """The n-grams that begin at the `positions`."""
        spans = zip(positions.tolist(), (positions + orders).tolist(), strict=True)
        if self.stream.of_characters:
            return [self._characters[start:stop] for start, stop in spans]
        return [" ".join(map(self._words.__getitem__, self.values[start:stop].tolist())) for start, stop in spans]

    @cached_property
    def _characters(self) -> str:
        return str(np.maximum(self.values - 1, 0).astype("<i4").tobytes(), "utf-32-le", "surrogatepass")
