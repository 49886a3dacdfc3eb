"""Reading a study's data once, from its files or from the synthetic sample that stands in for them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gramtune.data.cleaning import with_copies_grouped
from gramtune.data.dataset import SPLITS, Dataset, open_split, read_dataset
from gramtune.data.inspection import unused_column_warnings
from gramtune.data.samples import write_sample
from gramtune.errors import InputError, WarningLog, quoted
from gramtune.plan.finding import DATA_FOLDER, StudySource
from gramtune.search.storage import catalogue


class DatasetReader:
    def __init__(self, source: StudySource, warnings: WarningLog) -> None:
        _, file, self._folder, self._options, self._sample = source
        self._name = file.name
        self._keys = file.data
        self._warnings = warnings
        self._datasets: dict[bool, Dataset] = {}

    def read(self, numeric: bool) -> Dataset:
        """The splits with their targets as numbers or as labels, before any holdout."""
        if numeric not in self._datasets:
            with self._warnings.capture(), self._data_folder() as folder:
                self._datasets[numeric] = self._read_from(folder, numeric)
        return self._datasets[numeric]

    @contextmanager
    def _data_folder(self) -> Iterator[Path]:
        if self._options.data and not self._options.data.is_dir():
            raise InputError(f"--data must be a folder, and there is none at {self._options.data}.")
        if not self._sample:
            yield self._folder
            return
        names = [source.path for split in SPLITS for source in getattr(self._keys, split)]
        self._warnings.add(
            "This is a SYNTHETIC sample, and its scores say nothing about the real task. For the real data, "
            f"put {quoted(names)} in {DATA_FOLDER}/ or name their folder with --data."
        )
        with tempfile.TemporaryDirectory(prefix="synthetic-") as folder:
            write_sample(self._sample, Path(folder))
            yield Path(folder)

    def _read_from(self, folder: Path, numeric: bool) -> Dataset:
        keys = self._keys
        frames = self._options.frames
        dataset = read_dataset(keys, folder, frames, numeric=numeric)
        if dataset.amended and self._was_started_verbatim():
            raise InputError(
                f"gramtune 0.1.0 started {self._name!r}, and took further headers and totals for data, and spellings "
                "such as 1 and 1.0 for different labels. Its trials were thus scored on other rows, so start again "
                "under another --name. `best`, `list` and the dashboard still show the old trials."
            )
        if not str(keys.format).startswith("germeval"):
            self._warnings.add(*unused_column_warnings(open_split(keys, "train", folder, frames), keys))
        return with_copies_grouped(dataset) if keys.duplicates == "group" else dataset

    def _was_started_verbatim(self) -> bool:
        with self._options.database() as database:
            return catalogue.was_started_verbatim(database, self._name)
