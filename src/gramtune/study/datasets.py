"""Reading a study's data once, from its files or from the synthetic sample that stands in for them."""

import tempfile
from pathlib import Path

from gramtune.data.dataset import SPLITS, Dataset, open_split, read_dataset
from gramtune.data.inspection import ungrouped_columns
from gramtune.data.samples import write_sample
from gramtune.errors import InputError, WarningLog, quoted
from gramtune.search.storage import catalogue
from gramtune.study.options import Options
from gramtune.studyfile.schema import StudyFile

DATA_FOLDER = Path("data")


class DatasetReader:
    """`sample` is the built-in name whose synthetic sample is read in place of the files in `folder`, if one is."""

    def __init__(
        self, file: StudyFile, folder: Path, options: Options, sample: str | None, warnings: WarningLog
    ) -> None:
        self._name, self._keys, self._folder, self._options = file.name, file.data, folder, options
        self._sample, self._warnings = sample, warnings
        self._datasets: dict[bool, Dataset] = {}

    def read(self, numeric: bool) -> Dataset:
        """The splits with their targets as numbers or as labels, before any holdout."""
        if numeric not in self._datasets:
            if self._options.data and not self._options.data.is_dir():
                raise InputError(f"--data must be a folder, and there is none at {self._options.data}.")
            if self._sample:
                names = [source.path for split in SPLITS for source in getattr(self._keys, split)]
                message = (
                    "This is a SYNTHETIC sample, and its scores say nothing about the real task. For the real data, "
                    f"put {quoted(names)} in {DATA_FOLDER}/ or name their folder with --data."
                )
                self._warnings.add([message])
                with tempfile.TemporaryDirectory(prefix="synthetic-") as folder:
                    write_sample(self._sample, Path(folder))
                    self._datasets[numeric] = self._read_from(Path(folder), numeric)
            else:
                self._datasets[numeric] = self._read_from(self._folder, numeric)
        return self._datasets[numeric]

    def _read_from(self, folder: Path, numeric: bool) -> Dataset:
        keys, frames = self._keys, self._options.frames
        with self._warnings.capture():
            dataset = read_dataset(keys, folder, frames, numeric=numeric)
        if dataset.amended and self._was_started_verbatim():
            raise InputError(
                f"gramtune 0.1.0 started {self._name!r}, and took further headers and totals for data, and spellings "
                "such as 1 and 1.0 for different labels. Its trials were thus scored on other rows, so start again "
                "under another --name. `best`, `list` and the dashboard still show the old trials."
            )
        if not keys.group and not keys.fold and not str(keys.format).startswith("germeval"):
            with self._warnings.capture():
                self._warnings.add(ungrouped_columns(open_split(keys, "train", folder, frames), keys))
        return dataset

    def _was_started_verbatim(self) -> bool:
        with self._options.database() as database:
            return catalogue.was_started_verbatim(database, self._name)
