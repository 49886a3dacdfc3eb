"""Text files, and the formats that have one document a line."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from gramtune.data.readers.archives import unpacked
from gramtune.data.readers.table import FASTTEXT_PREFIX, Row, Table
from gramtune.runtime.errors import InputError, warn
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import ReadOptions


def lines(path: Path, name: str, reading: ReadOptions, only_lf: bool = False) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text file after `skip_rows`, each with its LF or CRLF.

    A lone CR is part of its line, except in a file whose lines evidently end that way; `only_lf` rules that out.
    """

    @contextmanager
    def opened(newline: str | None) -> Iterator[IO[str]]:
        with unpacked(path) as file, io.TextIOWrapper(file, reading.encoding, newline=newline) as text:
            yield text

    try:
        with opened("") as file:
            # The first line of a table is a header, which has no CR inside it. A line of plain text may have one.
            has_header = reading.format not in ("text", "fasttext")
            ends_in_cr = file.readline().endswith("\r") and (has_header or not any("\n" in line for line in file))
        with opened(None if ends_in_cr and not only_lf else "\n") as file:
            for number, line in islice(enumerate(file, 1), reading.skip_rows, None):
                if "\0" in line:
                    _refuse_wide_encoding(name, number, line)
                yield number, line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise InputError(
            f"{name} is not {reading.encoding} text. Save it as UTF-8, or set `encoding` under [data] (or "
            '--encoding). Excel writes "cp1252" or "utf-16".'
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{name} cannot be read ({error}). Check that it is complete, and check its suffix.") from None


def read_text(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """One document a line, blank ones included, so that output rows line up with input lines."""

    def rows() -> Iterator[Row]:
        for number, text in line_texts(path, name, reading):
            if number == 1 and text.startswith(FASTTEXT_PREFIX):
                warn(
                    f"{name} begins with a {FASTTEXT_PREFIX}, as a fastText file does, but is read as plain text. To "
                    'read its labels, set `format` to "fasttext" under [data] (or with --format).'
                )
            yield number, [text]

    return Table(name, list(needed[:1]) or ["text"], rows(), reading)


def read_line_files(files: Sequence[tuple[Path, str]], reading: ReadOptions, columns: Sequence[str]) -> Table:
    """Each of the `files`, which come with their names, holds one column with one value a line."""
    reading = reading.model_copy(update={"format": "text"})
    values = [list(line_texts(path, name, reading, only_lf=True)) for path, name in files]
    if len(set(map(len, values))) > 1:
        counts = " and ".join(f"{name} has {len(column):,}" for (_, name), column in zip(files, values, strict=True))
        raise InputError(f"The files must have the same number of lines, but {counts}. An empty line counts too.")
    if not values[0]:
        raise InputError(f"{files[0][1]} is empty; it needs one text a line.")

    def rows() -> Iterator[Row]:
        for numbered in zip(*values, strict=True):
            line, _ = numbered[0]
            yield line, [cell for _, cell in numbered]

    return Table(" with ".join(name for _, name in files), list(columns[: len(files)]), rows(), reading)


def line_texts(path: Path, name: str, reading: ReadOptions, only_lf: bool = False) -> Iterator[tuple[int, str]]:
    """The numbered lines, cleaned and without their line ends."""
    numbered = lines(path, name, reading, only_lf)
    return ((number, clean(line.removesuffix("\n").removesuffix("\r"))) for number, line in numbered)


def _refuse_wide_encoding(name: str, number: int, line: str) -> None:
    """Refuse UTF-16 with no BOM, which can pass for UTF-8. It has a NUL beside every line end, whatever its script."""
    at_first_line_end = (number == 1 and line.endswith("\0\n")) or (number == 2 and line.startswith("\0"))
    if at_first_line_end or line.count("\0") > max(len(line) / 4, 1):
        raise InputError(
            f"{name}, line {number}: NUL characters show that the file has another encoding, or is not text. Save it "
            'as UTF-8, or set `encoding` under [data] (or --encoding), such as to "utf-16-le" or "utf-16-be".'
        )
