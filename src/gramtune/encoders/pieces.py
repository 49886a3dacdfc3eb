"""Cutting texts into pieces that fit an encoder's window."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

_FILL = 0.9  # tokens are not spread evenly over the characters, so each piece is given some room to spare
_SEARCHED_SHARE = 0.1  # of a piece's length, on either side of the even cut
_BREAKS = (re.compile(r"(?<=[.!?\n])\s|(?<=[。！？])"), re.compile(r"\s"))


class Piece(NamedTuple):
    """A part of the text numbered `owner`, and its length in tokens."""

    owner: int
    text: str
    tokens: int


def cut_to_fit(texts: Sequence[str], count_tokens: Callable[[list[str]], list[int]], most_tokens: int) -> list[Piece]:
    """Pieces of at most `most_tokens` that cover the texts, in no particular order. A text that fits stays whole.

    A text's pieces are of about equal length, since a short remainder would have too little context.
    """
    pieces = []
    waiting = list(enumerate(texts))
    while waiting:
        counted = zip(waiting, count_tokens([text for _, text in waiting]), strict=True)
        waiting = []
        for (owner, text), tokens in counted:
            if tokens <= most_tokens or len(text) < 2:
                pieces.append(Piece(owner, text, tokens))
            else:
                parts = _cut(text, min(math.ceil(tokens / (_FILL * most_tokens)), len(text)))
                waiting += [(owner, part) for part in parts]
    return pieces


def _cut(text: str, parts: int) -> list[str]:
    """Cut near the even places: after a sentence if possible, else between words, else anywhere."""
    reach = int(_SEARCHED_SHARE * len(text) / parts)
    cuts = [_cut_near(text, part * len(text) // parts, reach) for part in range(1, parts)]
    return [text[start:stop] for start, stop in pairwise([0, *cuts, len(text)])]


def _cut_near(text: str, even_place: int, reach: int) -> int:
    """The nearest break within `reach` characters, of the best kind that is found there."""
    for kind in _BREAKS:
        places = [match.start() for match in kind.finditer(text, even_place - reach, even_place + reach)]
        if places:
            return min(places, key=lambda place: abs(place - even_place))
    return even_place
