"""What is done to a text before a model sees it."""

import re
import unicodedata

_WHITESPACE_RUN = re.compile(r"\s\s+")


def clean(cell: str) -> str:
    """Normalise to NFC and to plain line ends. Reading changes nothing else in a text."""
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def with_whitespace_collapsed(texts: list[str]) -> list[str]:
    """The texts with one space in place of each run of two or more white space characters."""
    # The space is the only white space that is printable, so most texts can skip the much slower pattern.
    return [text if "  " not in text and text.isprintable() else _WHITESPACE_RUN.sub(" ", text) for text in texts]
