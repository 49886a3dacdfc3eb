"""Choosing a file's reader."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from gramtune.console import notice
from gramtune.data.readers import germeval
from gramtune.data.readers.archives import check_expansion, content_name, data_files
from gramtune.data.readers.delimited import read_delimited
from gramtune.data.readers.doccano import read_members
from gramtune.data.readers.fasttext import read_fasttext
from gramtune.data.readers.folders import CLASS_FILES, read_folder
from gramtune.data.readers.lines import lines, read_text
from gramtune.data.readers.records import read_json
from gramtune.data.readers.table import Table, header_match
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Format, ReadOptions

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_OF_DOCCANO = ("csv", "json", "jsonl", "fasttext")
_ADVICE_ON_UNREADABLE = {
    (".xls", ".ods", ".numbers"): "save it as xlsx or CSV",
    (".tar", ".tgz", ".7z", ".rar"): "unpack it, and name the table or folder inside",
    (".rds", ".rdata", ".rda", ".sav", ".dta", ".pkl", ".pickle"): "load it where it was made, and save it as CSV",
    (".spacy",): "write each Doc's `text` and `cats` as JSON Lines",
}


def _read_arrow(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    from gramtune.data.readers.arrow import read_arrow  # pyarrow is slow to import.

    return read_arrow(path, name, reading, needed)


def _read_xlsx(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    from gramtune.data.readers.workbook import read_xlsx  # openpyxl is slow to import.

    return read_xlsx(path, name, reading, needed)


_READERS = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "text": read_text,
    "jsonl": read_json,
    "json": read_json,
    "parquet": _read_arrow,
    "arrow": _read_arrow,
    "xlsx": _read_xlsx,
    "fasttext": read_fasttext,
    "germeval2020-task1": germeval.read_task1,
    "germeval2020-task2": germeval.read_task2,
}


def format_of(path: Path) -> Format | None:
    return _BY_SUFFIX.get(content_name(path).suffix.lower())


def open_table(path: Path, reading: ReadOptions, needed: Sequence[str], name: str | None = None) -> Table:
    """Open a table that should have the columns `needed`, which help to find its header and separator."""
    name = name or str(path)
    if path.is_dir() and reading.format not in germeval.FORMATS:
        return read_folder(path, name, reading, needed, is_table=format_of)
    if reading.format == CLASS_FILES:
        raise InputError(f"{name} is a file, but the format {CLASS_FILES} is that of a folder. Name the folder.")
    _check_file(path, name, reading)
    format = reading.format or format_of(path) or "tsv"
    reading = reading.model_copy(update={"format": format})
    read = _READERS[format]
    if path.suffix.lower() == ".zip" and format in _OF_DOCCANO and len(data_files(path)) > 1:
        return read_members(path, name, lambda file, file_name: read(file, file_name, reading, needed))
    return read(path, name, reading, needed)


def _check_file(path: Path, name: str, reading: ReadOptions) -> None:
    for suffixes, advice in _ADVICE_ON_UNREADABLE.items():
        if content_name(path).suffix.lower() in suffixes and not reading.format:
            raise InputError(f"{name} is in a format that gramtune does not read; {advice}.")
    check_expansion(path, name)


def matching_paths(pattern: str, folder: Path) -> list[Path]:
    """The file that has the pattern as its name, or else the files that match it as a glob, in sorted order."""
    path = folder / Path(pattern).expanduser()
    if path.exists():
        return [path]
    names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in without_cache_files(sorted(names))]


def without_cache_files(names: list[str]) -> list[str]:
    """Hugging Face's `map` and `filter` leave further copies of the rows beside a saved dataset."""
    return [name for name in names if not Path(name).match("cache-*.arrow")] or names


def is_plain_text(path: Path, name: str, reading: ReadOptions, text_column: str, expected: bool = False) -> bool:
    """A file of no known format is plain text if that is `expected`, or its first line is no header."""
    if reading.format or reading.columns or reading.separator or path.is_dir() or format_of(path):
        return False
    _check_file(path, name, reading)
    if expected:
        return True
    first = next((line for _, line in lines(path, name, reading)), "")
    if header_match(re.split(r'[\t,;|"]', first), [text_column]):
        return False
    notice(
        f"{name} is read as plain text, one document a line, since its first line names no column {text_column!r}. If "
        "it is a table, name its column of texts with --text, or its format with --format. "
        "In a study file, those are `text` and `format` under [data]."
    )
    return True
