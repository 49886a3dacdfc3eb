"""Texts as one array of integer symbols, so that counting never touches a Python string."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import count, repeat

import numpy as np

from gramtune.ngrams.lexicon import RULES, TokenRule, code_points, numbered_tokens
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Stream

END = 0
"""Closes each text."""
_UNKNOWN = -1


class Symbols:
    """One stream of some texts: its `values`, with `END` after each text, and the texts' (texts + 1,) `starts` there.

    Args:
        like: words get the numbers that they have there, and new words match nothing.
        rule: finds the words, in place of the stream's own rule.
    """

    def __init__(
        self, texts: Sequence[str], stream: Stream, like: "Symbols | None" = None, rule: TokenRule | None = None
    ) -> None:
        self.stream = stream
        self._words = [""]
        if stream.of_characters:
            points, starts = code_points([text.lower() for text in texts] if stream.lowercased else texts)
            values = points.view(np.int32) + 1
        else:
            rule = rule or RULES["punctuation" if stream in (Stream.TOKENS, Stream.LOWER_TOKENS) else "whitespace"]
            (numbers, starts), words = numbered_tokens(texts, rule, stream.lowercased)
            values = numbers.view(np.int32)
            if like is None:
                self._words += words
            else:
                values = np.array([END, *map(like._numbers.get, words, repeat(_UNKNOWN))], np.int32)[values]
        self.values: Array = np.insert(values, starts[1:], END)
        self.starts: Array = starts + np.arange(len(starts))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self._words, count()))

    def excerpt(self, positions: Array, orders: Array) -> tuple["Symbols", Array]:
        """Just enough to `spell` the n-grams that begin at the `positions`, and the positions that they have there."""
        new_positions = np.cumsum(orders) - orders
        excerpt = copy(self)
        excerpt.values = self.values[np.repeat(positions - new_positions, orders) + np.arange(orders.sum())]
        excerpt.starts = np.array([0, len(excerpt.values)])
        vars(excerpt).pop("_characters", None)
        return excerpt, new_positions

    def spell(self, positions: Array, orders: Array) -> list[str]:
        """The n-grams that begin at the `positions`."""
        spans = zip(positions.tolist(), (positions + orders).tolist(), strict=True)
        if self.stream.of_characters:
            return [self._characters[start:stop] for start, stop in spans]
        return [" ".join(map(self._words.__getitem__, self.values[start:stop].tolist())) for start, stop in spans]

    @cached_property
    def _characters(self) -> str:
        return str(np.maximum(self.values - 1, 0).astype("<i4").tobytes(), "utf-32-le", "surrogatepass")
