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
from gramtune.data.decoding import with_decoded_targets
from gramtune.data.hints import accepted_rows, column_guide, unnamed_separator
from gramtune.data.inspection import column_values
from gramtune.data.lists import are_marks, holds_lists, label_sets
from gramtune.data.readers.formats import format_of
from gramtune.data.spellings import single_labels
from gramtune.errors import InputError
from gramtune.files import write_text
from gramtune.plan.finding import StudySource
from gramtune.plan.options import Options
from gramtune.plan.proposal import default_keys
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
    "where": "only the rows that match are read",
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


def columns_of(file: str, reading: Mapping[str, Any], texts: list[str], targets: list[str]) -> str:
    """A guide to the columns of a file."""
    names = {"text": texts or "(not named)", "targets": targets or "(not named yet)"}
    data = validated(Data, {"train": file, **names, **reading}, "init")
    return column_guide(open_split(data, "train", Path(), {})[0], texts, targets)


def init(
    path: Path, data_keys: Mapping[str, Any], variant_name: str | None, top_keys: Mapping[str, Any]
) -> tuple[Study, list[str]]:
    """Write the study file for these `[data]` and top-level keys. Paths are relative to the working directory.

    Returns the study, and some lines on what was chosen.
    """
    if path.exists():
        raise InputError(f"{path} already exists, and `init` never overwrites. Name another with -o, or remove it.")
    keys = dict(data_keys)
    data = validated(Data, keys, "init")
    remarks = []
    if "where" not in keys and (where := _verdicts(data)):
        keys["where"] = {name: values[0] if len(values) == 1 else values for name, values in where.items()}
        conditions = ", and ".join(f"{name!r} is {' or '.join(map(repr, values))}" for name, values in where.items())
        remarks.append(f"Some rows were rejected or skipped, so `where` keeps only those whose {conditions}.")
        data = validated(Data, keys, "init")
    tables = open_split(data, "train", Path(), {})
    files = [Cells.read(table, [*data.input_columns, *data.targets], ["id"]) for table in tables]

    if variant_name:
        variant = find_variant(variant_name)
        numeric = variant.numeric
        reason = "as asked"
    elif data.multilabel:
        numeric = False
        reason = "as asked"
    else:
        numeric, reason = (True, "--combine adds numbers") if data.combine else _are_numeric(files, data)
    if not numeric and "multilabel" not in keys and (why := _multilabel_reason(files, data, bool(variant_name))):
        keys["multilabel"] = True
        reason = why
    if data.multilabel and len(data.targets) == 1 and "label_separator" not in keys:
        uncut = [cells for cells in files if not holds_lists(cells, data.targets[0])]
        labels = [label for cells in uncut for label in single_labels(label_sets(cells, data.targets, ","))]
        if separator := unnamed_separator(labels):
            keys["label_separator"] = separator
            remarks.append(f"The labels are joined by {separator!r}, so that is the `label_separator`.")
    if numeric and len(data.targets) > 1:
        keys.setdefault("combine", "sum" if variant_name else "none")
    if not (data.test or data.split):
        keys.setdefault("holdout", _HOLDOUT)
    used = map(column_key, [*data.input_columns, *data.targets])
    if "id" not in used and not data.document and all("id" in cells.columns for cells in files):
        keys.setdefault("id", "id")

    data = validated(Data, keys, "init")
    adapts = top_keys.get("adapt") == "iterative"
    variants = with_dense_variant([variant], data) if variant_name else suitable_variants(data, numeric, adapts)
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
    choice = f"Chose {kind} with {names}, blended: {reason}{'' if variant_name else '; --variant overrides'}."
    return study, [choice, *remarks]


def _verdicts(data: Data) -> dict[str, list[str]]:
    """The conditions that leave out the rows that a labeller rejected or skipped. Every file must have the column."""
    tables = open_split(data, "train", Path(), {})
    targets = set(map(column_key, data.targets))
    others = [*data.input_columns, *data.group, *data.audit, data.split, data.fold, data.selected]
    return {
        name: accepted
        for name, counts in column_values(tables, others).items()
        if (accepted := accepted_rows(name, counts, is_target=column_key(name) in targets))
        and all(name in table.columns for table in tables)
    }


def _name(data: Data, folder: Path) -> str:
    """That of the first file, with the targets' if a study of other targets in the folder has taken it."""
    name = re.sub(r"[^\w-]+", "-", Path(data.train[0].path).name.split(".")[0]).strip("-")[:50] or "study"
    for path in folder.glob("*.toml"):
        with suppress(InputError, OSError):
            if (other := read_study_file(path, {}, {})).name == name and other.data.targets != data.targets:
                return re.sub(r"[^\w-]+", "-", "-".join([name, *data.targets]))[:50]
    return name


def _are_numeric(all_files: Sequence[Cells], data: Data) -> tuple[bool, str]:
    """Whether the targets are quantities, and why. A few other cells are taken as mistakes in a numeric column."""
    measured = []
    targets = data.targets
    for name in targets:
        if data.order or any(cells.class_names(name) or cells.order(name) for cells in all_files):
            return False, f"the classes of {name!r} are listed"
        if any(holds_lists(cells, name) for cells in all_files):
            return False, f"{name!r} holds lists of one label"
    all_files = [with_decoded_targets(cells, data, numeric=False) for cells in all_files]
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
    if len(data.targets) == 1 and any(holds_lists(cells, data.targets[0]) for cells in files):
        sets = [labels for cells in files for labels in label_sets(cells, data.targets, None)]
        # In a list of labels, none may also mean that nobody has labelled the row.
        means_none = len(set(sets)) == 2 or all(are_marks(cells, data.targets[0]) for cells in files)
        if max(map(len, sets)) > 1 or (means_none and not all(sets) and data.missing != "drop"):
            return f"{data.targets[0]!r} holds sets of labels"
    keys = {label_key(cell.strip()) for file in files for name in data.targets for cell in file.columns[name]} - {""}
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
