"""Replacing the matches of a pattern in a long text, without trying the pattern at every place."""

import re
from typing import NamedTuple

_END_OF_PASSAGE = re.compile(r"\n| [^\s\d]{5}|\Z")


class Substitution(NamedTuple):
    """`re.sub(pattern, replacement, text)`, with two hints that make it faster and do not change its result.

    `re` is fast only if a pattern begins with a fixed character or set of characters. Any other pattern needs a `clue`.

    Attributes:
        needs: a string that every match, or its context, contains.
        clue: a fast pattern that begins within the first word of every match. No match may include a line break, or a
            space before five characters without a digit.
    """

    pattern: str
    replacement: str
    needs: str = ""
    clue: str | None = None

    def apply(self, text: str) -> str:
        if self.needs not in text:
            return text
        if not self.clue:
            return re.sub(self.pattern, self.replacement, text)
        clue = re.compile(self.clue)
        pieces = []
        done = 0
        while found := clue.search(text, done):
            start = max(text.rfind(" ", done, found.start()), done)
            end = _END_OF_PASSAGE.search(text, found.start())
            assert end
            pieces.append(text[done:start])
            pieces.append(re.sub(self.pattern, self.replacement, text[start : end.start()]))
            done = end.start()
        return "".join([*pieces, text[done:]])
