"""Telling the texts of which a model knows too little to predict them, such as those in another script.

A tf-idf row has unit length however few of a text's n-grams are known. So one known token, such as "100" in a Japanese
text, would otherwise decide with the confidence of a whole sentence.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array
from .errors import warn
from .placeholders import PLACEHOLDERS

_ANY_PLACEHOLDER = re.compile("|".join(sorted({placeholder.replacement for placeholder in PLACEHOLDERS})))
_WITHOUT_LETTERS = re.compile(rf"(?:{_ANY_PLACEHOLDER.pattern}|[\W\d_])*+")


@dataclass(frozen=True)
class Familiarity:
    """A text is unfamiliar if the model knows less than `least_share` of its letters, or of its signs if it has none.

    Attributes:
        letters: the letters that the model knows, in lower case.
        usual: for each target, the logits of the classes' shares among the training rows, or their mean number.
        signs: the other characters that the model knows, such as digits and emoji.
    """

    letters: str
    least_share: float
    usual: Mapping[str, Sequence[float]]
    signs: str = ""

    def unfamiliar(self, texts: Sequence[str]) -> Array:
        """The mask of the unfamiliar texts."""
        return np.asarray(self.known_letter_shares(texts) * self._known_sign_shares(texts) < self.least_share)

    def known_letter_shares(self, texts: Sequence[str]) -> Array:
        """The share of each text's letters that are known, apart from placeholders. A text with no letter has 1."""
        shares = np.ones(len(texts))
        skips_ascii = self._knows_ascii
        find_unknown = self._unknown_letter.findall
        for row, text in enumerate(texts):
            if not (skips_ascii and text.isascii()) and find_unknown(text):
                letters = "".join(filter(str.isalpha, _ANY_PLACEHOLDER.sub("", text)))
                shares[row] = 1 - len(find_unknown(letters)) / max(len(letters), 1)
        return shares

    def _known_sign_shares(self, texts: Sequence[str]) -> Array:
        """The share of each text's signs that are known. A text with a letter has 1, and so has a text in ASCII."""
        shares = np.ones(len(texts))
        for row, text in enumerate(texts):
            if not text.isascii() and _WITHOUT_LETTERS.fullmatch(text):
                signs = "".join(_ANY_PLACEHOLDER.sub("", text).split())
                unknown = sum(sign not in self.signs for sign in signs)
                shares[row] = 1 - unknown / max(len(signs), 1)
        return shares

    @cached_property
    def _unknown_letter(self) -> re.Pattern[str]:
        # `re` tests the listed characters before the slower categories, so the commonest other signs are listed too.
        return re.compile(rf"[^ -@_{re.escape(self.letters + self.letters.upper())}\W\d]")

    @cached_property
    def _knows_ascii(self) -> bool:
        return not self._unknown_letter.search("".join(map(chr, range(128))))


def warn_of_unfamiliar_texts(count: int, total: int) -> None:
    if count:
        warn(
            f"In {count:,} of {total:,} texts, most letters are unknown to the model, as in another script or a row "
            "of unknown emoji. The model ignores the n-grams of these texts. Unless it has other inputs, it predicts "
            "the training rows' class shares or mean for them, and under a required precision it gives no answer. To "
            "predict such texts, add some to the training data."
        )
