"""What is done to a text before a model sees it."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .placeholders import PLACEHOLDERS
from .substitution import Substitution

LONGEST_DOCUMENT = 1_000_000
"""The most characters that one document may have."""

# This is `\s\s+`. With its first set spelled out, `re` searches twice as fast.
_WHITESPACE_RUN = re.compile(r"[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]\s+")
# Texts are normalised many at a time, joined in one string, which spares Python's cost for each text and pattern.
_TEXTS_AT_ONCE = 256
_SEPARATOR_SIGN = "\x1f"
_SEPARATOR = f"\n{_SEPARATOR_SIGN} "
_MOST_SINGLE_REPLACEMENTS = 40
_FEWEST_CHARACTERS_FOR_NUMPY = 1000
_LONGEST_PIECE = 4000
_PIECE = re.compile(rf"(?s).{{1,{_LONGEST_PIECE // 2}}}[^ ]{{0,{_LONGEST_PIECE // 2}}}")
_PRINTABLE_ASCII = bytes(range(32, 127))

# Control characters other than white space, and Unicode's "default ignorable" characters.
_ALWAYS_INVISIBLE = (
    r"\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e001f"
    r"\U000e0080-\U000e0fff"
)
_SCRIPTS_WITH_JOINERS = r"\u0600-\u06ff\u0900-\u0dff"  # Arabic, and the scripts of India and Sri Lanka
_EMOJI = r"\u2190-\u2bff\U0001f000-\U0001faff"
_TAGS = r"\U000e0020-\U000e007f"
_INVISIBLE = Substitution(f"[{_ALWAYS_INVISIBLE}]", "")
# A joiner stays where it is part of a word's spelling or of an emoji, and so do the tags that spell a flag.
_STRAY_JOINERS = (
    Substitution(rf"\u200c(?<![{_SCRIPTS_WITH_JOINERS}]\u200c)", "", needs="\u200c"),
    Substitution(rf"\u200d(?<![{_SCRIPTS_WITH_JOINERS}]\u200d)(?!(?<=[{_EMOJI}]\u200d)[{_EMOJI}])", "", needs="\u200d"),
)
_STRAY_TAGS = Substitution(rf"[{_TAGS}](?<![\U0001f3f4{_TAGS}].)[{_TAGS}]*", "")
# NFKC splits the vowel AM of Thai and Lao in two, which is not how anyone writes it.
_SPLIT_VOWELS = (
    Substitution("\u0e4d\u0e32", "\u0e33", needs="\u0e4d"),
    Substitution("\u0ecd\u0eb2", "\u0eb3", needs="\u0ecd"),
)
# `str.lower` does not restore these letters from their capitals: ß is SS, and Turkish has the pairs i İ and ı I.
_IRREGULAR_CASES = (
    Substitution("ß", "ss", needs="ß"),
    Substitution("ẞ", "SS", needs="ẞ"),
    Substitution("ı", "i", needs="ı"),
    Substitution("İ", "I", needs="İ"),
    Substitution("\u0307(?<=[iI]\u0307)", "", needs="\u0307"),
)


def clean(cell: str) -> str:
    """Normalise to NFC and to plain line ends. Reading changes nothing else in a text."""
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell if cell.isascii() else _nfc(cell)


def _nfc(text: str) -> str:
    """Python sorts a run of accents in quadratic time, so a long text goes in pieces, which end at a space if any."""
    if len(text) <= _LONGEST_PIECE:
        return unicodedata.normalize("NFC", text)
    return "".join([unicodedata.normalize("NFC", piece) for piece in _PIECE.findall(text)])


def blanked(texts: Sequence[str], mask: Array) -> Sequence[str]:
    """The texts, with an empty one wherever the mask is true."""
    if not mask.any():
        return texts
    return ["" if is_blanked else text for text, is_blanked in zip(texts, mask, strict=True)]


class Preprocessing(NamedTuple):
    """What the `[data]` keys `normalize` and `whitespace` do to a text that `clean` has read. By default, nothing."""

    normalize: bool = False
    collapse_whitespace: bool = False

    @classmethod
    def of(cls, data_keys: Mapping[str, Any]) -> "Preprocessing":
        return cls(data_keys["normalize"] == "standard", data_keys["whitespace"] == "collapse")

    def for_ngrams(self, texts: list[str]) -> list[str]:
        """The texts that n-grams are taken from."""
        if self.normalize:
            texts = _normalized(texts, (*_IRREGULAR_CASES, *PLACEHOLDERS))
        return self._collapsed(texts)

    def for_encoders(self, texts: list[str]) -> list[str]:
        """The texts with their links, addresses and numbers, since an encoder was trained on such texts."""
        if self.normalize:
            texts = _normalized(texts, ())
        return self._collapsed(texts)

    def _collapsed(self, texts: list[str]) -> list[str]:
        if not self.collapse_whitespace:
            return texts
        # The space is the only white space that is printable, so most texts can skip the much slower pattern.
        return [text if "  " not in text and text.isprintable() else _WHITESPACE_RUN.sub(" ", text) for text in texts]


def normalizing_functions() -> list[Callable[[str], str]]:
    """Functions of the standard library that, one after the other, normalise a text as `for_ngrams` does."""

    def functions(*substitutions: Substitution) -> list[Callable[[str], str]]:
        return [partial(re.sub, step.pattern, step.replacement) for step in substitutions]

    return [
        *functions(_INVISIBLE),
        partial(unicodedata.normalize, "NFKC"),
        *functions(_STRAY_TAGS, *_STRAY_JOINERS),
        partial(unicodedata.normalize, "NFC"),
        *functions(*_SPLIT_VOWELS, *_IRREGULAR_CASES, *PLACEHOLDERS),
    ]


def _normalized(texts: list[str], substitutions: Sequence[Substitution]) -> list[str]:
    """The texts with their usual letters, and then with the `substitutions`."""
    normalized = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        normalized += _normalized_together(texts[start : start + _TEXTS_AT_ONCE], substitutions)
    return normalized


def _normalized_together(texts: list[str], substitutions: Sequence[Substitution]) -> list[str]:
    if len(texts) > 1 and _SEPARATOR_SIGN in "".join(texts):
        return [_normalized_together([text], substitutions)[0] for text in texts]

    def split(joined: str) -> list[str]:
        return joined.split(_SEPARATOR) if len(texts) > 1 else [joined]

    written = _SEPARATOR.join(texts)
    joined = _with_usual_characters(written)
    if joined != written:  # A letter and its accent may now stand side by side.
        changes = zip(texts, split(joined), strict=True)
        joined = _SEPARATOR.join([old if new == old else _nfc(new) for old, new in changes])
    for substitution in (*_SPLIT_VOWELS, *substitutions):
        joined = substitution.apply(joined)
    return split(joined)


def _with_usual_characters(text: str) -> str:
    """The text without invisible characters, and with the NFKC of each other character.

    Replacing the few distinct characters that change is many times faster than `unicodedata.normalize`.
    """
    characters = _distinct_characters(text)
    if not characters:
        return text
    changes = {character: _usual_form(character) for character in characters if _usual_form(character) != character}
    if len(changes) > _MOST_SINGLE_REPLACEMENTS:
        text = text.translate(str.maketrans(changes))
    else:
        for character, usual in changes.items():
            text = text.replace(character, usual)
    if re.search(f"[{_TAGS}]", characters):
        text = _STRAY_TAGS.apply(text)
    for substitution in _STRAY_JOINERS:
        text = substitution.apply(text)
    return text


def _distinct_characters(text: str) -> str:
    """The text's characters other than printable ASCII, each once."""
    others = text.encode(errors="surrogatepass").translate(None, _PRINTABLE_ASCII).decode(errors="surrogatepass")
    if len(others) < _FEWEST_CHARACTERS_FOR_NUMPY:
        return "".join(set(others))
    codes = np.frombuffer(others.encode("utf-32-le", "surrogatepass"), "<u4")
    is_present = np.zeros(codes.max() + 1, bool)
    is_present[codes] = True
    return "".join(map(chr, np.flatnonzero(is_present).tolist()))


@lru_cache(maxsize=2**16)
def _usual_form(character: str) -> str:
    usual = unicodedata.normalize("NFKC", _INVISIBLE.apply(character))
    for substitution in _SPLIT_VOWELS:
        usual = substitution.apply(usual)
    return usual
