"""The patterns that cut a text into words. In both, a combining mark belongs to the word before it."""

import re
import unicodedata
from functools import cache
from itertools import chain, groupby

# Unicode has combining marks in its first two planes, and among the variation selectors.
_CODES_THAT_MAY_BE_MARKS = (range(0x20000), range(0xE0100, 0xE01F0))


@cache
def word_pattern() -> re.Pattern[str]:
    """Two or more word characters, as scikit-learn's default has it."""
    return re.compile(rf"\w[\w{_marks()}]+")


@cache
def punctuation_pattern() -> re.Pattern[str]:
    """A run of word characters, or any one other character that is not white space."""
    return re.compile(rf"\w[\w{_marks()}]*|\S")


@cache
def _marks() -> str:
    """The combining marks as ranges of a character class, which match far faster than a list of them."""
    runs = groupby(map(chr, chain(*_CODES_THAT_MAY_BE_MARKS)), key=lambda sign: unicodedata.category(sign)[0] == "M")
    return "".join(f"{run[0]}-{run[-1]}" for run in (list(signs) for is_mark, signs in runs if is_mark))
