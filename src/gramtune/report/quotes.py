"""The texts that the page quotes. They are read from errors.tsv, so that no hidden file has to hold a text."""

import csv
from contextlib import suppress
from pathlib import Path

from gramtune.data.hashes import text_checksum
from gramtune.runtime.texts import LONGEST_DOCUMENT

ERRORS_FILE = "errors.tsv"
_LONGEST_QUOTE = 299


def read_quotes(folder: Path) -> dict[int, str]:
    """The texts of a result's errors.tsv, shortened, by their checksums."""
    texts: list[str] = []
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_DOCUMENT + 1))
    # The user may have saved the file again in any form, and then the page does without the texts.
    with suppress(OSError, ValueError, csv.Error), (folder / ERRORS_FILE).open(encoding="utf-8", newline="") as file:
        texts = [row.get("text") or "" for row in csv.DictReader(file, delimiter="\t")]
    # A leading apostrophe may be the text's own, or may have been added to keep a spreadsheet from seeing a formula.
    texts += [text[1:] for text in texts if text.startswith("'")]
    return {text_checksum(text): _shortened(text) for text in texts}


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
