"""The folders of GermEval 2020, as tables, and its submission file.

The layout is known from participants' readers, so columns are taken by position and their headers ignored.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gramtune.data.readers.delimited import read_delimited
from gramtune.data.readers.table import Row, Table
from gramtune.runtime.errors import InputError, warn
from gramtune.studyfile.schema import ReadOptions

FORMATS = ("germeval2020-task1", "germeval2020-task2")
OFFICIAL_RANK = "official rank"
COLUMNS = {
    "answers": ["student_ID", "image_no", "answer_no", "UUID", "MIX_text"],
    "students": ["student_ID", "german_grade", "english_grade", "math_grade", "lang_iq", "logic_iq"],
    "student_ranks": ["student_ID", OFFICIAL_RANK],
    "texts": ["UUID", "text"],
    "labels": ["UUID", "motive", "level"],
}
_NO_LABEL = ("\\N", "\\\\N")


def read_task1(folder: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    table = _open(folder, "task1", "answers", reading)
    for kind in ("students", "student_ranks"):
        if _files(folder, "task1", kind) or (kind == "students" and len(needed) > 1):
            table = _joined(table, _open(folder, "task1", kind, reading))
    return table


def read_task2(folder: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    texts = _open(folder, "task2", "texts", reading)
    if not _files(folder, "task2", "labels") and len(needed) <= 1:
        return texts
    table = _joined(texts, _open(folder, "task2", "labels", reading))

    def labelled() -> Iterator[Row]:
        dropped = 0
        for line, (uuid, text, motive, level) in table.rows:
            if motive.strip() in _NO_LABEL or level.strip() in _NO_LABEL:
                dropped += 1
            else:
                yield line, [uuid, text, motive, level.strip().removesuffix("^")]
        if dropped:
            warn(f"{name}: dropped {dropped:,} rows whose labels are \\N.")

    return Table(table.name, table.columns, labelled(), reading)


def submission(format: str, predictions: Mapping[str, Any]) -> str:
    """The shared task's file, from the columns of predictions.tsv."""
    task = format.removeprefix("germeval2020-")
    columns = ["id", "rank"] if task == "task1" else ["id", "predicted_motive", "predicted_level"]
    rows = zip(*(predictions[name] for name in columns if name in predictions), strict=True)
    return "\n".join([task, *("\t".join(map(str, row)) for row in rows)]) + "\n"


def _files(folder: Path, task: str, kind: str) -> list[Path]:
    return sorted(folder.glob(f"psychopred_{task}_*_{kind}.tsv"))


def _open(folder: Path, task: str, kind: str, reading: ReadOptions) -> Table:
    paths = _files(folder, task, kind)
    if len(paths) != 1:
        expected = f"psychopred_{task}_{folder.name.removesuffix('_data_sets')}_{kind}.tsv"
        raise InputError(f"{folder} must hold one file like {expected}, but has {len(paths)}; put it there.")
    layout = ReadOptions(separator="\t", quoting=False, skip_rows=1, columns=COLUMNS[kind]).with_defaults(reading)
    return read_delimited(paths[0], str(paths[0]), layout, [])


def _joined(left: Table, right: Table) -> Table:
    """Add the columns of `right` by the first column. Every key of `left` must be in `right`."""

    def rows() -> Iterator[Row]:
        extra: dict[str, list[str]] = {}
        for line, (key, *cells) in right.rows:
            if extra.setdefault(key.strip(), cells) != cells:
                raise InputError(f"{right.name}, line {line}: {key!r} has other values further up; keep one row.")
        unused = set(extra)
        for line, row in left.rows:
            key = row[0].strip()
            if key not in extra:
                raise InputError(f"{left.name}, line {line}: {key!r} is not in {right.name}; add its row there.")
            unused.discard(key)
            yield line, [*row, *extra[key]]
        if unused:
            warn(f"{right.name}: {len(unused):,} rows have no text in {left.name} and are left out.")

    return Table(left.name, left.columns + right.columns[1:], rows(), left.reading)
