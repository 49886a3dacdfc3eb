"""What is done to a text before a model sees it."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .placeholders import PLACEHOLDERS, Substitution, substitution

_WHITESPACE_RUN = re.compile(r"\s\s+")

# Control characters other than white space, and Unicode's "default ignorable" characters.
_ALWAYS_INVISIBLE = (
    r"\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e001f"
    r"\U000e0080-\U000e0fff"
)
_SCRIPTS_WITH_JOINERS = r"\u0600-\u06ff\u0900-\u0dff"  # Arabic, and the scripts of India and Sri Lanka
_EMOJI = r"\u2190-\u2bff\U0001f000-\U0001faff"
_TAGS = r"\U000e0020-\U000e007f"
_INVISIBLE = (
    substitution(f"[{_ALWAYS_INVISIBLE}]", ""),
    # A joiner stays where it is part of a word's spelling or of an emoji, and so do the tags that spell a flag.
    substitution(rf"\u200c(?<![{_SCRIPTS_WITH_JOINERS}]\u200c)", ""),
    substitution(rf"\u200d(?<![{_SCRIPTS_WITH_JOINERS}]\u200d)(?!(?<=[{_EMOJI}]\u200d)[{_EMOJI}])", ""),
    substitution(rf"[{_TAGS}](?<![\U0001f3f4{_TAGS}].)[{_TAGS}]*", ""),
)
# NFKC splits the vowel AM of Thai and Lao in two, which is not how anyone writes it.
_SPLIT_VOWELS = (substitution("\u0e4d\u0e32", "\u0e33"), substitution("\u0ecd\u0eb2", "\u0eb3"))
# `str.lower` does not restore these letters from their capitals: ß is SS, and Turkish has the pairs i İ and ı I.
_IRREGULAR_CASES = (
    substitution("ß", "ss"),
    substitution("ẞ", "SS"),
    substitution("ı", "i"),
    substitution("İ", "I"),
    substitution("\u0307(?<=[iI]\u0307)", ""),
)


def clean(cell: str) -> str:
    """Normalise to NFC and to plain line ends. Reading changes nothing else in a text."""
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


class Preprocessing(NamedTuple):
    """What the `[data]` keys `normalize` and `whitespace` do to a text. By default, nothing."""

    normalize: bool = False
    collapse_whitespace: bool = False

    @classmethod
    def of(cls, data_keys: Mapping[str, Any]) -> "Preprocessing":
        return cls(data_keys["normalize"] == "standard", data_keys["whitespace"] == "collapse")

    def for_ngrams(self, texts: list[str]) -> list[str]:
        """The texts that n-grams are taken from."""
        if self.normalize:
            texts = _substituted(_with_usual_letters(texts), (*_IRREGULAR_CASES, *PLACEHOLDERS))
        return self._collapsed(texts)

    def for_encoders(self, texts: list[str]) -> list[str]:
        """The texts with their links, addresses and numbers, since an encoder was trained on such texts."""
        if self.normalize:
            texts = _with_usual_letters(texts)
        return self._collapsed(texts)

    def _collapsed(self, texts: list[str]) -> list[str]:
        if not self.collapse_whitespace:
            return texts
        # The space is the only white space that is printable, so most texts can skip the much slower pattern.
        return [text if "  " not in text and text.isprintable() else _WHITESPACE_RUN.sub(" ", text) for text in texts]


def normalizing_functions() -> list[Callable[[str], str]]:
    """Functions of the standard library that, one after the other, normalise a text as `for_ngrams` does."""

    def functions(substitutions: tuple[Substitution, ...]) -> list[Callable[[str], str]]:
        return [partial(re.sub, pattern, replacement) for pattern, replacement, _ in substitutions]

    after_nfkc = (*_SPLIT_VOWELS, *_IRREGULAR_CASES, *PLACEHOLDERS)
    return [*functions(_INVISIBLE), partial(unicodedata.normalize, "NFKC"), *functions(after_nfkc)]


def _with_usual_letters(texts: list[str]) -> list[str]:
    texts = _substituted(texts, _INVISIBLE)
    texts = [unicodedata.normalize("NFKC", text) for text in texts]
    return _substituted(texts, _SPLIT_VOWELS)


def _substituted(texts: list[str], substitutions: tuple[Substitution, ...]) -> list[str]:
    for pattern, replacement, clue in substitutions:
        texts = [pattern.sub(replacement, text) if clue.search(text) else text for text in texts]
    return texts
