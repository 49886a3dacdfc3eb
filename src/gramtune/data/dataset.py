"""Reading all that `[data]` names into train, dev, test and the unlabelled texts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.data.cells import Cells, label_key
from gramtune.data.corpus import Corpus
from gramtune.data.dates import day_comes_first
from gramtune.data.documents import to_corpus, unlabelled_corpus, wanted_columns
from gramtune.data.readers.formats import format_of, is_plain_text, matching_paths, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.records import read_frame
from gramtune.data.readers.table import Table, clean
from gramtune.data.spellings import respelled, single_labels
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import Data, DataFile, column_key

SPLITS = ("train", "dev", "test")
FILE_KEYS = (*SPLITS, "unlabelled")
_SPLIT_NAMES = {"train": "train", "dev": "dev", "val": "dev", "validation": "dev", "test": "test"}


@dataclass(frozen=True)
class Dataset:
    """`amended` says that rows were skipped or labels respelled, which gramtune 0.1.0 did not do.

    `unlabelled` holds the texts to adapt to, and is none of the `splits`.
    """

    train: Corpus
    dev: Corpus | None = None
    test: Corpus | None = None
    amended: bool = False
    test_is_holdout: bool = False
    unlabelled: Corpus | None = None

    @cached_property
    def tuning(self) -> Corpus:
        """The documents that trials are scored on: those of train, followed by those of dev."""
        return self.train + self.dev if self.dev else self.train

    @property
    def splits(self) -> dict[str, Corpus]:
        return {name: corpus for name in SPLITS if (corpus := getattr(self, name))}

    def with_splits(self, splits: Mapping[str, Any]) -> "Dataset":
        return replace(self, **splits)


def open_split(data: Data, split: str, folder: Path, frames: Mapping[str, Any]) -> list[Table]:
    """The tables of one split. `frames` may hold a DataFrame or a path to use in place of its files."""
    files: list[DataFile] = getattr(data, split)
    if isinstance(stand_in := frames.get(split), str | Path):
        like = files[0] if files else DataFile(path="")
        is_lines = any(file.text for file in files or data.train) and not format_of(Path(stand_in))
        changes = {"path": str(stand_in), "text": str(stand_in) if is_lines else None, "labels": None}
        files = [like.model_copy(update=changes)]
        folder = Path()
    elif stand_in is not None:
        return [read_frame(stand_in, f"the {split} DataFrame", data.with_defaults(data))]
    return [table for file in files for table in _open_file(file, data, split, folder)]


def _open_file(file: DataFile, data: Data, split: str, folder: Path) -> list[Table]:
    def paths(pattern: str) -> list[Path]:
        if not (matching := matching_paths(pattern, folder)):
            raise InputError(
                f"There is no file {folder / pattern} for `{split}`. Paths are relative to the study file, "
                "or to --data; fix the path or put the file there."
            )
        return matching

    def table(path: Path) -> Table:
        if split == "unlabelled" and is_plain_text(path, str(path), reading, data.text[0]):
            return open_table(path, reading.model_copy(update={"format": "text"}), data.text)
        return open_table(path, reading, [*data.text, *data.targets] if is_tuned_on else data.text)

    reading = file.with_defaults(data)
    is_tuned_on = split in ("train", "dev")
    if not file.text:
        return list(map(table, paths(file.path)))
    if not file.labels and is_tuned_on:
        raise InputError(f"`{split}` has a file of texts but none of labels; name one as `labels`.")
    columns = [paths(pattern) for pattern in (file.text, split != "unlabelled" and file.labels) if pattern]
    if len(columns[0]) != len(columns[-1]):
        raise InputError(f"`{split}` has {len(columns[0])} files of texts but {len(columns[-1])} of labels.")
    pairs = ([(path, str(path)) for path in pair] for pair in zip(*columns, strict=True))
    return [read_line_files(pair, reading, [data.text[0], data.targets[0]]) for pair in pairs]


def read_dataset(data: Data, folder: Path, frames: Mapping[str, Any], *, numeric: bool) -> Dataset:
    """Every split that has files. The `holdout` is not yet taken from `train`."""
    files: dict[str, list[Cells]] = {split: [] for split in SPLITS}
    first = 1
    for split in SPLITS:
        required, optional = wanted_columns(data, tuning=split != "test")
        if data.split and split == "train":
            required.append(data.split)
        # Dev's row numbers follow train's, since both end up in cv-predictions.tsv.
        first = first if split == "dev" else 1
        for table in open_split(data, split, folder, frames):
            if split != "train":  # Their labels may have been checked in another way.
                table = table.with_conditions_on(table.reading.where)
            files[split].append(Cells.read(table, required, optional, first))
            first = int(files[split][-1].numbers_in_file[-1]) + 1
    if not files["train"]:
        raise InputError("The study has no training data; name a file as `train` under [data].")
    if data.split:
        files = _by_split_column(files, data.split)

    day_first = (
        day_comes_first([cells for split in SPLITS for cells in files[split]], data.date) if data.date else False
    )
    train, dev, test = (
        to_corpus(cells, data, numeric=numeric, tuning=split != "test", day_first=day_first) if cells else None
        for split, cells in files.items()
    )
    assert train
    unlabelled = _read_unlabelled(data, folder, frames)
    vectors = [corpus.vectors for corpus in (train, dev, test, unlabelled) if corpus and corpus.vectors is not None]
    if len({matrix.shape[1] for matrix in vectors}) > 1:
        raise InputError(f"The vectors in {data.vectors!r} differ in length between the study's files.")
    amended = any(cells.table.has_skipped for cells in files["train"] + files["dev"])
    dataset = Dataset(train, dev, test, amended, unlabelled=unlabelled)
    if (tuning := respelled(dataset.tuning)) is not dataset.tuning:
        in_train = np.arange(len(tuning)) < len(train)
        dataset = replace(
            dataset, train=tuning.take(in_train), dev=tuning.take(~in_train) if dev else None, amended=True
        )
    labels = {name: single_labels(values) for name, values in dataset.tuning.targets.items()}
    orders = {} if numeric or data.multilabel else _orders(dataset.tuning, data.order)
    dataset = replace(dataset, test=respelled(test, labels) if test else None)
    return dataset.with_splits({split: replace(corpus, orders=orders) for split, corpus in dataset.splits.items()})


def _orders(tuning: Corpus, given: list[str]) -> dict[str, list[str]]:
    """Each target's order, in its labels' spellings. Labels that are numbers need none from a file."""
    orders = {}
    for name, values in tuning.targets.items():
        labels = {label_key(label): label for label in set(values)}
        order = [label_key(clean(label).strip()) for label in given or tuning.orders.get(name, [])]
        are_numbers = all(re.fullmatch(r"-?[\d.]+", label) for label in labels)
        if labels.keys() <= set(order) and (given or not are_numbers):
            orders[name] = [labels.get(key, key) for key in order]
    if given and not orders:
        lacking = sorted({label for values in tuning.targets.values() for label in values} - set(given))
        raise InputError(f"`order` must list every class of a target, but lacks {quoted(lacking)}; add them.")
    return orders


def _read_unlabelled(data: Data, folder: Path, frames: Mapping[str, Any]) -> Corpus | None:
    """Only what a model reads of them. No output names these texts, so they need no ids."""
    data = data.model_copy(update={"id": None, "date": None, "group": [], "audit": []})
    required, _ = wanted_columns(data, tuning=False)
    files = []
    targets = set(map(column_key, data.targets))
    for table in open_split(data, "unlabelled", folder, frames):
        conditions = [name for name in table.reading.where if column_key(name) not in targets]
        files.append(Cells.read(table.with_conditions_on(conditions), required, []))
    return unlabelled_corpus(files, data) if files else None


def _by_split_column(files: dict[str, list[Cells]], column: str) -> dict[str, list[Cells]]:
    by_split: dict[str, list[Cells]] = {split: [] for split in SPLITS}
    for cells in files["train"]:
        names = np.array([_SPLIT_NAMES.get(label.casefold(), "") for label in cells.labels(column)])
        if (names == "").any():
            cells.refuse(names == "", column, "is not train, dev, val, validation or test; fix it.")
        for split in set(names.tolist()):
            by_split[split].append(cells.take(names == split))
    if not by_split["train"]:
        raise InputError(f"No row has `train` in the column {column!r}; check `split`.")
    return by_split | {"dev": by_split["dev"] + files["dev"], "test": files["test"] or by_split["test"]}
