"""Reading all that `[data]` names into train, dev, test and the unlabelled texts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.dates import day_comes_first
from gramtune.data.documents import to_corpus, unlabelled_corpus, wanted_columns
from gramtune.data.picks import without_picked_rows
from gramtune.data.readers.formats import format_of, is_plain_text, matching_paths, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.records import read_frame
from gramtune.data.readers.table import Table
from gramtune.data.spellings import respelled, single_labels
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import Data, DataFile, column_key

SPLITS = ("train", "dev", "test")
FILE_KEYS = (*SPLITS, "unlabelled")
_TUNING_SPLITS = ("train", "dev")
_SPLIT_NAMES = {"train": "train", "dev": "dev", "val": "dev", "validation": "dev", "test": "test"}


@dataclass(frozen=True)
class Dataset:
    """A study's documents by split.

    Attributes:
        amended: whether rows were skipped or labels respelled, which gramtune 0.1.0 did not do.
        test_is_holdout: whether `test` was taken from the training rows.
        unlabelled: the texts to adapt to. They are none of the `splits`.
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
        corpora = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: corpus for name, corpus in corpora.items() if corpus}

    def with_splits(self, splits: Mapping[str, Any]) -> "Dataset":
        return replace(self, **splits)


@dataclass(frozen=True)
class ParsedFiles:
    """The cells that a study uses, before its targets are read as numbers or as labels.

    Attributes:
        splits: for each of train, dev and test, the cells of each of its files.
    """

    splits: Mapping[str, list[Cells]]
    unlabelled: Corpus | None


def open_split(data: Data, split: str, folder: Path, frames: Mapping[str, Any]) -> list[Table]:
    """The tables of one split. `frames` may hold a DataFrame or a path to use in place of its files."""
    files: list[DataFile] = getattr(data, split)
    stand_in = frames.get(split)
    if isinstance(stand_in, str | Path):
        template = files[0] if files else DataFile(path="")
        is_lines = any(file.text for file in files or data.train) and not format_of(Path(stand_in))
        changes = {"path": str(stand_in), "text": str(stand_in) if is_lines else None, "labels": None}
        return _open_file(template.model_copy(update=changes), data, split, Path())
    if stand_in is not None:
        return [read_frame(stand_in, f"the {split} DataFrame", data.with_defaults(data))]
    return [table for file in files for table in _open_file(file, data, split, folder)]


def _open_file(file: DataFile, data: Data, split: str, folder: Path) -> list[Table]:
    """One table for each path that the file's pattern matches."""
    if file.text:
        return _open_line_files(file, data, split, folder)
    reading = file.with_defaults(data)
    needed = [*data.text, *data.targets] if split in _TUNING_SPLITS else data.text
    tables = []
    for path in _existing_paths(file.path, folder, split):
        if split == "unlabelled" and is_plain_text(path, str(path), reading, data.text[0]):
            tables.append(open_table(path, reading.model_copy(update={"format": "text"}), needed))
        else:
            tables.append(open_table(path, reading, needed))
    return tables


def _open_line_files(file: DataFile, data: Data, split: str, folder: Path) -> list[Table]:
    """Files of one text a line, each with its file of one label a line if there is one."""
    assert file.text
    if not file.labels and split in _TUNING_SPLITS:
        raise InputError(
            f'`{split}` has a file of texts but none of labels. Under [data], write `{split} = {{ text = "FILE", '
            'labels = "FILE" }`.'
        )
    text_paths = _existing_paths(file.text, folder, split)
    columns = [text_paths]
    if file.labels and split != "unlabelled":
        label_paths = _existing_paths(file.labels, folder, split)
        if len(text_paths) != len(label_paths):
            raise InputError(
                f"`{split}` has {len(text_paths)} files of texts but {len(label_paths)} of labels. Give one file of "
                "labels for each file of texts."
            )
        columns.append(label_paths)
    tables = []
    for paths in zip(*columns, strict=True):
        named_paths = [(path, str(path)) for path in paths]
        tables.append(read_line_files(named_paths, file.with_defaults(data), [data.text[0], data.targets[0]]))
    return tables


def _existing_paths(pattern: str, folder: Path, split: str) -> list[Path]:
    paths = matching_paths(pattern, folder)
    if not paths:
        raise InputError(
            f"There is no file {folder / pattern} for `{split}`. Paths are relative to the study file, "
            "or to --data; fix the path or put the file there."
        )
    return paths


def training_columns(data: Data) -> tuple[list[str], list[str]]:
    """The columns that a table of `train` must have, and the columns that it may have."""
    required, optional = wanted_columns(data, tuning=True)
    if data.split:
        required.append(data.split)
    return required, optional


def parse_files(data: Data, folder: Path, frames: Mapping[str, Any], train_tables: Sequence[Table]) -> ParsedFiles:
    """Read the rows of every file. The caller opens the tables of `train`, so that it can inspect them too."""
    if not train_tables:
        raise InputError("The study has no training data; name a file as `train` under [data].")
    train = _read_cells(train_tables, *training_columns(data), first_number=1)
    # Dev's row numbers follow train's, since both end up in cv-predictions.tsv.
    first_numbers = {"dev": int(train[-1].numbers_in_file[-1]) + 1, "test": 1}
    splits = {"train": train}
    for split, first_number in first_numbers.items():
        # These files may lack a column of `where`, since their labels may have been checked in another way.
        tables = [table.with_conditions_on(table.reading.where) for table in open_split(data, split, folder, frames)]
        splits[split] = _read_cells(tables, *wanted_columns(data, tuning=split == "dev"), first_number=first_number)
    if data.split:
        splits = _by_split_column(splits, data.split)
    return ParsedFiles(splits, _read_unlabelled(data, folder, frames))


def _read_cells(tables: Sequence[Table], required: list[str], optional: list[str], first_number: int) -> list[Cells]:
    """The cells of each table. The rows' numbers run on from one table to the next."""
    files = []
    for table in tables:
        cells = Cells.read(table, required, optional, first_number)
        first_number = int(cells.numbers_in_file[-1]) + 1
        files.append(cells)
    return files


def dataset_of(files: ParsedFiles, data: Data, numeric: bool) -> Dataset:
    """The documents of every split, with numbers or labels as targets. The `holdout` is not yet taken from `train`."""
    day_first = False
    if data.date:
        day_first = day_comes_first([cells for split in SPLITS for cells in files.splits[split]], data.date)
    corpora = {}
    for split, cells in files.splits.items():
        if cells:
            corpus = to_corpus(cells, data, numeric=numeric, tuning=split != "test", day_first=day_first)
            if split != "train":
                corpus = without_picked_rows(corpus, f"`{split}`")
            if corpus:
                corpora[split] = corpus

    everything = filter(None, [*corpora.values(), files.unlabelled])
    if len({corpus.vectors.shape[1] for corpus in everything if corpus.vectors is not None}) > 1:
        raise InputError(
            f"The vectors in {data.vectors!r} differ in length between the study's files. Embed all files with the "
            "same model."
        )

    has_skipped = any(cells.table.has_skipped for split in _TUNING_SPLITS for cells in files.splits[split])
    dataset = Dataset(corpora["train"], corpora.get("dev"), corpora.get("test"), has_skipped)
    dataset = _with_one_spelling(replace(dataset, unlabelled=files.unlabelled))
    orders = {} if numeric or data.multilabel else _orders(dataset.tuning, data.order)
    return dataset.with_splits({split: replace(corpus, orders=orders) for split, corpus in dataset.splits.items()})


def _with_one_spelling(dataset: Dataset) -> Dataset:
    """Spell each label in one way, such as 1 for 1.0. The test set follows the spellings of train and dev."""
    tuning = respelled(dataset.tuning)
    if tuning is not dataset.tuning:
        in_train = np.arange(len(tuning)) < len(dataset.train)
        dev = tuning.take(~in_train) if dataset.dev else None
        dataset = replace(dataset, train=tuning.take(in_train), dev=dev, amended=True)
    if not dataset.test:
        return dataset
    labels = {name: single_labels(values) for name, values in tuning.targets.items()}
    return replace(dataset, test=respelled(dataset.test, labels))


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
    """Only the columns that a model reads. No output names these texts, so they need no ids."""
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
        raise InputError(
            f"No row has `train` in the column {column!r}, so there is nothing to learn from. Check `split` under "
            "[data]."
        )
    return by_split | {"dev": by_split["dev"] + files["dev"], "test": files["test"] or by_split["test"]}
