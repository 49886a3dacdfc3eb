"""`gramtune init`: a study file for a table that nothing is known about."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from gramtune.data.cells import Cells, label_key
from gramtune.data.dataset import FILE_KEYS, SPLITS, open_split
from gramtune.data.lists import list_items
from gramtune.data.readers.formats import format_of
from gramtune.data.readers.table import ListCell
from gramtune.errors import InputError
from gramtune.files import write_text
from gramtune.study.finding import StudySource
from gramtune.study.options import Options
from gramtune.study.proposal import default_keys
from gramtune.study.resources import resources
from gramtune.study.study import Study
from gramtune.studyfile.loading import read_study_file, validated
from gramtune.studyfile.schema import Data, DataFile, StudyFile, column_key
from gramtune.variants.registry import find_variant, suitable_variants, with_dense_variant

_FEW_INTEGERS = 12
_HOLDOUT = 0.2
_REMARKS = {
    "validation": "what a trial is scored on",
    "blend": "combine the variants into one small, calibrated model",
    "holdout": "a seeded share that is kept for the final test",
    "combine": '"sum" or "none"',
    "group": "rows that share a value stay in one fold",
    "date": "every score is of rows later than those that were learnt from",
}
_HINTS = {
    "group": 'group = ["author"]  # rows that share a value stay in one fold',
    "audit": 'audit = ["region"]  # the report breaks the scores down by these columns',
}


def line_file_keys(keys: Mapping[str, Any], labels: Mapping[str, list[str] | str | None]) -> dict[str, Any]:
    """The `[data]` keys of the splits that are files of one text a line, given each split's files of `labels`."""
    sources: dict[str, Any] = {}
    for split in SPLITS:
        texts, files = (
            [value] if isinstance(value, str) else value or [] for value in (keys.get(split), labels[split])
        )
        if files and len(files) != len(texts):
            raise InputError(f"`{split}` has {len(texts)} file(s) of texts but {len(files)} of labels; give one each.")
        if files:
            sources[split] = [{"text": text, "labels": file} for text, file in zip(texts, files, strict=True)]
        elif texts and labels["train"] and not format_of(Path(texts[0])):
            sources[split] = [{"text": texts[0]}]
    return sources


def init(
    path: Path, data_keys: Mapping[str, Any], variant_name: str | None, top_keys: Mapping[str, Any]
) -> tuple[Study, str]:
    """Write the study file for these `[data]` and top-level keys. Paths are relative to the working directory.

    Returns the study, and a sentence on the choice of variants.
    """
    if path.exists():
        raise InputError(f"{path} already exists, and `init` never overwrites. Name another with -o, or remove it.")
    keys = dict(data_keys)
    data = validated(Data, keys, "init")
    tables = open_split(data, "train", Path(), {})
    files = [Cells.read(table, [*data.input_columns, *data.targets], ["id"]) for table in tables]

    if variant_name:
        variant = find_variant(variant_name)
        numeric, reason = variant.numeric, "as asked"
    elif data.multilabel:
        numeric, reason = False, "as asked"
    else:
        numeric, reason = (True, "--combine adds numbers") if data.combine else _are_numeric(files, data.targets)
    if not numeric and "multilabel" not in keys and (why := _multilabel_reason(files, data, bool(variant_name))):
        keys["multilabel"], reason = True, why
    if numeric and len(data.targets) > 1:
        keys.setdefault("combine", "sum" if variant_name else "none")
    if not (data.test or data.split):
        keys.setdefault("holdout", _HOLDOUT)
    used = map(column_key, [*data.input_columns, *data.targets])
    if "id" not in used and not data.document and all("id" in cells.columns for cells in files):
        keys.setdefault("id", "id")

    data = validated(Data, keys, "init")
    variants = with_dense_variant([variant], data) if variant_name else suitable_variants(data, numeric)
    proposed = default_keys(variants, keys | _relative_paths(data, path.parent))
    content = {"name": _name(data, path.parent), **proposed, **top_keys}

    # Preparing the searches finds every mistake before anything is written.
    path.parent.mkdir(parents=True, exist_ok=True)
    study = Study(StudySource(str(path), validated(StudyFile, content, "init"), path.parent, Options()))
    for listed in study.variants:
        resources(study, study.search(listed))
    write_text(path, _to_toml(content))

    kind = "regression" if numeric else "multi-label classification" if data.multilabel else "classification"
    names = " + ".join(f"`{variant.name}`" for variant in variants)
    return study, f"Chose {kind} with {names}, blended: {reason}{'' if variant_name else '; --variant overrides'}."


def _name(data: Data, folder: Path) -> str:
    """That of the first file, with the targets' if a study of other targets in the folder has taken it."""
    name = re.sub(r"[^\w-]+", "-", Path(data.train[0].path).name.split(".")[0]).strip("-")[:50] or "study"
    for path in folder.glob("*.toml"):
        with suppress(InputError, OSError):
            if (other := read_study_file(path, {}, {})).name == name and other.data.targets != data.targets:
                return re.sub(r"[^\w-]+", "-", "-".join([name, *data.targets]))[:50]
    return name


def _are_numeric(all_files: Sequence[Cells], targets: Sequence[str]) -> tuple[bool, str]:
    """Whether the targets are quantities, and why. A few other cells are taken as mistakes in a numeric column."""
    measured = []
    for name in targets:
        files = [cells.take(~cells.non_texts(name)) for cells in all_files]
        labels = [label for cells in files for label in cells.labels(name) if label]
        numbers = [label for label in labels if re.fullmatch(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?", label)]
        if len(numbers) <= 0.8 * len(labels):
            return False, f"{name!r} holds labels"
        if any(re.fullmatch(r"0\d+", label) for label in labels):
            return False, f"{name!r} holds codes with leading zeros"
        values = np.concatenate([cells.numbers(name) for cells in files])
        distinct = np.unique(values[~np.isnan(values)])
        measured.append(len(distinct) > _FEW_INTEGERS or bool((distinct % 1).any()))
    if any(measured):
        return True, f"{targets[measured.index(True)]!r} holds numbers"
    return False, f"{targets[-1]!r} holds just {len(distinct)} different integers, which are taken as classes"


def _multilabel_reason(files: Sequence[Cells], data: Data, variant_is_named: bool) -> str | None:
    """Why the targets look like a set of labels for each row, if they do."""
    cells = [cell for file in files for name in data.targets for cell in file.columns[name] if cell.strip()]
    has_lists = any(isinstance(cell, ListCell) for cell in cells) or all(list_items(cell) is not None for cell in cells)
    if len(data.targets) == 1 and cells and has_lists:
        return f"{data.targets[0]!r} holds lists"
    keys = {label_key(cell.strip()) for cell in cells}
    if len(data.targets) > 1 and not (variant_is_named or data.selected) and keys == {"0", "1"}:
        return "every target holds 0 or 1, so each is one label (--no-multilabel keeps them apart)"
    return None


def _relative_paths(data: Data, folder: Path) -> dict[str, Any]:
    """The keys that name files, as seen from the study file's folder."""

    def relative(pattern: str) -> str:
        path = Path(pattern).expanduser()
        return (path if path.is_absolute() else Path(os.path.relpath(path.resolve(), folder.resolve()))).as_posix()

    def entry(source: DataFile) -> Any:
        files = {key: relative(file) for key in ("text", "labels") if (file := getattr(source, key))}
        return files or relative(source.path)

    keys: dict[str, Any] = {split: list(map(entry, getattr(data, split))) for split in FILE_KEYS}
    keys["stop_words"] = data.stop_words not in ("english", "none") and relative(data.stop_words)
    keys["embeddings"] = [relative(name) if Path(name).expanduser().is_dir() else name for name in data.embeddings]
    return {key: value for key, value in keys.items() if value}


def _to_toml(study: Mapping[str, Any]) -> str:
    document = tomlkit.document().add(tomlkit.comment("A gramtune study. Paths are relative to this file."))
    _add_entries(document, {key: value for key, value in study.items() if key not in ("data", "space")})
    document.add(tomlkit.comment("time_limit = 300  # search for so many seconds, and not just while more trials pay"))

    data = tomlkit.table()
    often_one = (*FILE_KEYS, "text", "embeddings")
    lists = {key: value for key, value in study["data"].items() if key in often_one and isinstance(value, list)}
    single = {key: value[0] for key, value in lists.items() if len(value) == 1}
    _add_entries(data, study["data"] | single)
    for key in (key for key in _HINTS if key not in study["data"]):
        data.add(tomlkit.comment(_HINTS[key]))

    space = tomlkit.table(is_super_table=False)
    space.comment("a table is a range, a list is a choice, one value fixes it")
    _add_entries(space, {key: entry for key, entry in study["space"].items() if key not in study["variants"]})
    for variant in (name for name in study["variants"] if name in study["space"]):
        _add_entries(overrides := tomlkit.table(), study["space"][variant])
        space.add(variant, overrides)
    return tomlkit.dumps(document.add("data", data).add("space", space))


def _add_entries(table: Any, entries: Mapping[str, Any]) -> None:
    for key, value in entries.items():
        item: Any = tomlkit.inline_table() if isinstance(value, dict) else tomlkit.item(value)
        if isinstance(value, dict):
            item.update(value)
        table.add(key, item.comment(_REMARKS[key]) if key in _REMARKS else item)
