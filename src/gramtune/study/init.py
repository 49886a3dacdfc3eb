"""`gramtune init`: a study file for a table that nothing is known about."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.dataset import FILE_KEYS, SPLITS, open_split, training_columns
from gramtune.data.decoding import with_decoded_targets
from gramtune.data.hints import accepted_rows, column_guide, unnamed_separator
from gramtune.data.holding import hold_rows
from gramtune.data.inspection import column_values
from gramtune.data.lists import are_indicators, holds_lists, label_sets
from gramtune.data.picks import PICKED_BY_SPELLINGS, without_unlabelled_batch_rows
from gramtune.data.readers.formats import format_of, without_cache_files
from gramtune.data.readers.table import Table
from gramtune.data.spellings import single_labels
from gramtune.data.unannotated import unannotated_rows
from gramtune.files import write_text
from gramtune.plan.finding import StudySource
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.plan import Plan
from gramtune.plan.proposal import default_keys
from gramtune.plan.settings import Settings, settings_of
from gramtune.runtime.cells import label_key, looks_like_a_number
from gramtune.runtime.errors import InputError, quoted
from gramtune.study.checks import check_data
from gramtune.study.resources import resources
from gramtune.study.toml_text import to_toml
from gramtune.studyfile.loading import read_study_file, validated
from gramtune.studyfile.schema import Data, DataFile, StudyFile, column_key
from gramtune.tasks.labels import evident_positive
from gramtune.variants.base import Variant
from gramtune.variants.registry import find_variant, suitable_variants, with_input_variants
from gramtune.wordvectors.suggestion import DOWNLOAD_SIZES, suggested_word_vectors

_FEW_INTEGERS = 12
_HOLDOUT = 0.2


def line_file_keys(keys: Mapping[str, Any], labels: Mapping[str, list[str] | str | None]) -> dict[str, Any]:
    """The `[data]` keys of the splits that are files of one text a line, given each split's files of `labels`."""
    sources: dict[str, Any] = {}
    for split in SPLITS:
        texts = _as_list(keys.get(split))
        files = _as_list(labels[split])
        if files and len(files) != len(texts):
            raise InputError(
                f"`{split}` has {len(texts)} file(s) of texts but {len(files)} of labels. Give one file of labels for "
                "each file of texts."
            )
        if files:
            sources[split] = [{"text": text, "labels": file} for text, file in zip(texts, files, strict=True)]
        elif texts and labels["train"] and not format_of(Path(texts[0])):
            sources[split] = [{"text": texts[0]}]
    return sources


def _as_list(paths: list[str] | str | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []


def columns_of(file: str, reading: Mapping[str, Any], texts: list[str], targets: list[str]) -> str:
    """A guide to the columns of a file."""
    names = {"text": texts or "(not named)", "targets": targets or "(not named yet)"}
    data = validated(Data, {"train": file, **names, **reading}, "init")
    return column_guide(open_split(data, "train", Path(), {})[0], texts, targets)


def init(
    path: Path, data_keys: Mapping[str, Any], variant_name: str | None, top_keys: Mapping[str, Any]
) -> tuple[Settings, list[str]]:
    """Write the study file for these `[data]` and top-level keys. Paths are relative to the working directory.

    Returns the study's settings, and some lines on what was chosen.
    """
    if path.exists():
        raise InputError(f"{path} already exists, and `init` never overwrites. Name another with -o, or remove it.")
    keys = dict(data_keys)
    for split in SPLITS:  # The shell may have expanded a glob.
        if isinstance(keys.get(split), list) and all(isinstance(name, str) for name in keys[split]):
            keys[split] = without_cache_files(keys[split])
    data = validated(Data, keys, "init")
    tables = open_split(data, "train", Path(), {})
    required, optional = training_columns(data)
    for table in tables:
        hold_rows(table, required, [*optional, "id"])

    remarks = []
    where = {} if "where" in keys else _verdicts(tables, data)
    if where:
        keys["where"] = {name: values[0] if len(values) == 1 else values for name, values in where.items()}
        conditions = ", and ".join(f"{name!r} is {' or '.join(map(repr, values))}" for name, values in where.items())
        remarks.append(
            "Some rows are marked as rejected or skipped, so the study file's `where` keeps only those whose "
            f"{conditions}."
        )
        data = validated(Data, keys, "init")
        for table in tables:
            table.reading = table.reading.model_copy(update={"where": data.where})
    files = [Cells.read(table, [*data.input_columns, *data.targets], ["id", *PICKED_BY_SPELLINGS]) for table in tables]
    files = [without_unlabelled_batch_rows(cells, data) for cells in files]
    files = [cells for cells in files if len(cells)]
    if not files:
        raise InputError(f"No row of {tables[0].name} has a label yet. Fill in {quoted(data.targets)} first.")

    asked = find_variant(variant_name) if variant_name else None
    numeric, reason = _kind_of_targets(files, data, asked)
    if not numeric and "multilabel" not in keys:
        multilabel_reason = _multilabel_reason(files, data, bool(asked))
        if multilabel_reason:
            keys["multilabel"] = True
            reason = multilabel_reason
    separator = None if "label_separator" in keys else _label_separator(files, data)
    if separator:
        keys["label_separator"] = separator
        remarks.append(f"The labels are joined by {separator!r}, so that is the `label_separator`.")
    missing, remark = (None, None) if numeric else unannotated_rows(files, validated(Data, keys, "init"))
    if remark:
        remarks.append(remark)
    if missing:
        keys["missing"] = missing
        for table in tables:
            table.reading = table.reading.model_copy(update={"missing": missing})
    for key, value in _implied_keys(files, data, numeric, bool(asked)).items():
        keys.setdefault(key, value)

    if top_keys.get("distil") and data.embeddings:
        keys.setdefault("word_vectors", data.embeddings[0])

    data = validated(Data, keys, "init")
    adapts = top_keys.get("adapt") == "iterative"
    variants = with_input_variants([asked], data) if asked else suitable_variants(data, numeric, adapts)
    proposed = default_keys(variants, keys | _relative_paths(data, path.parent))
    content = {"name": _name(data, path.parent), **proposed, **top_keys}
    plan = _checked_plan(path, content, tables)
    positive = _positive_to_write(plan)
    if positive:
        content["data"]["positive"] = positive
        remarks.append(
            f"{positive!r} is the `positive` class, which precision and recall refer to, because it is the rarer of "
            "the two. To change that, edit `positive` under [data]."
        )
    write_text(path, to_toml(content))
    word_vectors = suggested_word_vectors(data, plan.searches[0].cv.corpus.texts)
    if word_vectors:
        remarks.append(
            "On short texts like these, pretrained word vectors often score higher, and the model stays small. To use "
            f"them, delete {path} and run `init` again with --word-vectors {word_vectors} (a download of "
            f"{DOWNLOAD_SIZES[word_vectors]})."
        )

    kind = "multi-label classification" if data.multilabel else "classification"
    names = " + ".join(f"`{variant.name}`" for variant in variants)
    override = "" if asked else f" To choose otherwise, delete {path} and run `init` again with --variant NAME."
    choice = f"Chose {'regression' if numeric else kind} with {names}: {reason}.{override}"
    blend = "The model will be a blend: the weighted sum of the best trials' models, shipped as one model."
    return plan.settings, [choice, blend, *remarks]


def _checked_plan(path: Path, content: Mapping[str, Any], train_tables: Sequence[Table]) -> Plan:
    """Planning the study finds every mistake before the file is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = settings_of(StudySource(str(path), validated(StudyFile, content, "init"), path.parent, Options()))
    plan = make_plan(settings, train_tables=train_tables)
    check_data(plan)
    for search in plan.searches:
        resources(search, settings.file.trials, None)
    return plan


def _positive_to_write(plan: Plan) -> str | None:
    """The positive class of the only target, if neither the user nor the labels themselves have said which it is."""
    task = plan.variants[plan.main_variant].search.cv.task
    if plan.settings.file.data.positive or len(task.targets) > 1:
        return None
    if evident_positive(task.class_labels(task.targets[0])) is not None:
        return None
    return task.positive_labels.get(task.targets[0])


def _verdicts(tables: Sequence[Table], data: Data) -> dict[str, list[str]]:
    """The conditions that leave out the rows that a labeller rejected or skipped. Every file must have the column."""
    targets = set(map(column_key, data.targets))
    others = [*data.input_columns, *data.group, *data.audit, data.split, data.fold, data.selected]
    conditions = {}
    for name, counts in column_values(tables, others).items():
        accepted = accepted_rows(name, counts, is_target=column_key(name) in targets)
        if accepted and all(name in table.columns for table in tables):
            conditions[name] = accepted
    return conditions


def _kind_of_targets(files: Sequence[Cells], data: Data, asked: Variant | None) -> tuple[bool, str]:
    """Whether the targets are numbers, and why."""
    if asked:
        return asked.numeric, "as asked"
    if data.multilabel:
        return False, "as asked"
    if data.combine:
        return True, "--combine needs numbers"
    return _are_numeric(files, data)


def _label_separator(files: Sequence[Cells], data: Data) -> str | None:
    """What joins a row's labels under --multilabel, if that is evidently no comma."""
    if not data.multilabel or len(data.targets) > 1:
        return None
    plain_files = [cells for cells in files if not holds_lists(cells, data.targets[0])]
    labels = [label for cells in plain_files for label in single_labels(label_sets(cells, data.targets, ","))]
    return unnamed_separator(labels)


def _implied_keys(files: Sequence[Cells], data: Data, numeric: bool, variant_is_named: bool) -> dict[str, Any]:
    """The `[data]` keys to write unless the user has given them."""
    keys: dict[str, Any] = {}
    if numeric and len(data.targets) > 1:
        keys["combine"] = "sum" if variant_is_named else "none"
    if not (data.test or data.split):
        keys["holdout"] = _HOLDOUT
    used = map(column_key, [*data.input_columns, *data.targets])
    if "id" not in used and not data.document and all("id" in cells.columns for cells in files):
        keys["id"] = "id"
    return keys


def _name(data: Data, folder: Path) -> str:
    """The first file's name. The targets' names are added if a study of other targets in the folder has taken it."""
    name = re.sub(r"[^\w-]+", "-", Path(data.train[0].path).name.split(".")[0]).strip("-")[:50] or "study"
    for path in folder.glob("*.toml"):
        with suppress(InputError, OSError):
            other = read_study_file(path, {}, {})
            if other.name == name and other.data.targets != data.targets:
                return re.sub(r"[^\w-]+", "-", "-".join([name, *data.targets]))[:50]
    return name


def _are_numeric(all_files: Sequence[Cells], data: Data) -> tuple[bool, str]:
    """Whether the targets are quantities, and why. A few other cells are taken as mistakes in a numeric column."""
    measured = []
    targets = data.targets
    for name in targets:
        if data.order or any(cells.class_names(name) or cells.order(name) for cells in all_files):
            return False, f"the file or --order lists the classes of {name!r}"
        if any(holds_lists(cells, name) for cells in all_files):
            return False, f"{name!r} holds lists of one label"
    all_files = [with_decoded_targets(cells, data, numeric=False) for cells in all_files]
    for name in targets:
        files = [cells.take(~cells.non_texts(name)) for cells in all_files]
        labels = [label for cells in files for label in cells.labels(name) if label]
        numbers = [label for label in labels if looks_like_a_number(label)]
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
        means_none = len(set(sets)) == 2 or all(are_indicators(cells, data.targets[0]) for cells in files)
        if max(map(len, sets)) > 1 or (means_none and not all(sets) and data.missing == "error"):
            return f"{data.targets[0]!r} holds sets of labels"
    keys = {label_key(cell.strip()) for file in files for name in data.targets for cell in file.columns[name]} - {""}
    if len(data.targets) > 1 and not (variant_is_named or data.selected) and keys == {"0", "1"}:
        return (
            "every target holds 0 or 1, so together they form a set of labels (with --no-multilabel, each is a target "
            "of its own)"
        )
    return None


def _relative_paths(data: Data, folder: Path) -> dict[str, Any]:
    """The keys that name files, as seen from the study file's folder."""

    def relative(pattern: str) -> str:
        path = Path(pattern).expanduser()
        return (path if path.is_absolute() else Path(os.path.relpath(path.resolve(), folder.resolve()))).as_posix()

    def entry(source: DataFile) -> Any:
        files = {"text": source.text, "labels": source.labels}
        return {key: relative(file) for key, file in files.items() if file} or relative(source.path)

    keys: dict[str, Any] = {split: list(map(entry, getattr(data, split))) for split in FILE_KEYS}
    if data.stop_words not in ("english", "none"):
        keys["stop_words"] = relative(data.stop_words)
    keys["embeddings"] = [relative(name) if Path(name).expanduser().is_dir() else name for name in data.embeddings]
    if data.word_vectors and Path(data.word_vectors).expanduser().is_dir():
        keys["word_vectors"] = relative(data.word_vectors)
    return {key: value for key, value in keys.items() if value}
