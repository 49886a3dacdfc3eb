"""Folders of text files, whose names or subfolders give the classes."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gramtune.data.readers.lines import line_texts
from gramtune.data.readers.table import Row, Table, as_cell, header_match
from gramtune.runtime.errors import InputError, warn
from gramtune.studyfile.schema import ReadOptions

CLASS_FILES = "class-files"
_CLASS_FILES_ADVICE = (
    f'If each file holds the texts of one class, one a line, set `format` to "{CLASS_FILES}" under [data] (or with '
    "--format)."
)


def read_folder(
    path: Path, name: str, reading: ReadOptions, needed: Sequence[str], is_table: Callable[[Path], object]
) -> Table:
    """A file for each text, in a folder for each class. Texts with no label may lie in the folder itself.

    In the format `class-files`, each line is a text, and a file that lies in the folder itself names its class.
    """
    files = _text_files(path, name, is_table)
    has_class_folders = files[0].parent != path
    as_text = reading.model_copy(update={"format": "text"})
    if reading.format == CLASS_FILES:
        return Table(name, ["id", "text", "label"], _rows_of_lines(path, files, as_text), as_text)

    if header_match(needed, ["label"]) and not has_class_folders:
        raise InputError(
            f"{name} holds files but no folder for each class, so its texts have no labels. {_CLASS_FILES_ADVICE} "
            "If each file is one text, move it into a folder with the name of its class."
        )
    if len({file.parent for file in files}) == len(files) > 1:
        warn(f"{name} has just one file in each class's folder, which is read as one text. {_CLASS_FILES_ADVICE}")

    def rows() -> Iterator[Row]:
        for number, file in enumerate(files, 1):
            text = "\n".join(line for _, line in line_texts(file, str(file), as_text))
            label = file.parent.name if has_class_folders else ""
            yield number, [as_cell(file.relative_to(path).as_posix()), text, as_cell(label)]

    return Table(name, ["id", "text", "label"], rows(), as_text)


def _rows_of_lines(path: Path, files: Sequence[Path], reading: ReadOptions) -> Iterator[Row]:
    """A row for each line that is not blank. Its id is the file's name and the line's number."""
    share_a_stem = len({file.stem for file in files}) == 1 < len(files)  # as in reviews.pos and reviews.neg
    for file in files:
        if file.parent != path:
            label = file.parent.name
        else:
            label = file.suffix.removeprefix(".") if share_a_stem else file.stem
        file_name = file.relative_to(path).as_posix()
        for number, text in line_texts(file, str(file), reading):
            if text.strip():
                yield number, [as_cell(f"{file_name}:{number}"), text, as_cell(label)]


def _text_files(path: Path, name: str, is_table: Callable[[Path], object]) -> list[Path]:
    """The files in the folder's folders, or else in the folder itself."""
    top = [entry for entry in _visible(path) if not _describes_corpus(entry)]
    classes = [entry for entry in top if entry.is_dir()]
    files = [file for folder in classes for file in _visible(folder)] if classes else top
    if not files:
        raise InputError(f"{name} holds no files; it needs a folder for each class, with a file for each text.")
    for file in files:
        if file.is_dir():
            raise InputError(
                f"{name} has folders inside its folders. Name the folder that has one subfolder for each class, which "
                f"may be {file.parent}."
            )
    tables = [file for file in files if is_table(file)]
    if tables:
        table = next((file for file in tables if file.parent.name == "train"), tables[0])
        raise InputError(f"{name} is a folder of tables; name one, or a glob such as {table.with_stem('*')}.")
    if classes and len(top) > len(classes):
        warn(f"{name}: {len(top) - len(classes):,} files are in no class's folder, and are left out.")
    return files


def _describes_corpus(entry: Path) -> bool:
    """Whether this is a README or a licence. A file such as license.txt may well hold a class."""
    return entry.is_file() and (entry.stem.lower() == "readme" or entry.stem in ("LICENSE", "LICENCE"))


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
