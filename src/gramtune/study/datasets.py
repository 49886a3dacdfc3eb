"""Reading an experiment's data once, from its files or from the synthetic sample that stands in for them."""

import tempfile
from pathlib import Path

from gramtune.console import notice, warn
from gramtune.data.dataset import SPLITS, Dataset, open_split, read_dataset
from gramtune.data.inspection import ungrouped_columns
from gramtune.data.samples import write_sample
from gramtune.errors import InputError, quoted
from gramtune.search.storage import catalogue
from gramtune.study.options import Options
from gramtune.studyfile.schema import StudyFile

DATA_FOLDER = Path("data")


class DatasetReader:
    """`sample` is the built-in name whose synthetic sample is read in place of the files in `folder`, if one is."""

    def __init__(self, file: StudyFile, folder: Path, options: Options, sample: str | None) -> None:
        self._name, self._keys, self._folder, self._options = file.name, file.data, folder, options
        self._sample = sample
        self._datasets: dict[bool, Dataset] = {}

    @property
    def sample_notice(self) -> str | None:
        if not self._sample:
            return None
        names = [source.path for split in SPLITS for source in getattr(self._keys, split)]
        return (
            f"This is a SYNTHETIC sample, and its scores say nothing about the real task. For the real data, "
            f"put {quoted(names)} in {DATA_FOLDER}/ or name their folder with --data."
        )

    def read(self, numeric: bool) -> Dataset:
        """The splits with their targets as numbers or as labels, before any holdout."""
        if numeric not in self._datasets:
            if self._options.data and not self._options.data.is_dir():
                raise InputError(f"--data must be a folder, and there is none at {self._options.data}.")
            if self._sample:
                notice(str(self.sample_notice))
                with tempfile.TemporaryDirectory(prefix="synthetic-") as folder:
                    write_sample(self._sample, Path(folder))
                    self._datasets[numeric] = self._read_from(Path(folder), numeric)
            else:
                self._datasets[numeric] = self._read_from(self._folder, numeric)
        return self._datasets[numeric]

    def _read_from(self, folder: Path, numeric: bool) -> Dataset:
        keys, frames = self._keys, self._options.frames
        dataset, verbatim = read_dataset(keys, folder, frames, numeric=numeric), False
        if dataset.amended and (verbatim := self._was_started_verbatim()):
            warn(
                f"An earlier gramtune started {self._name!r}, so that study still trains on further headers and "
                "totals, and keeps spellings such as 1 and 1.0 apart. For a correct reading, start another with --name."
            )
            dataset = read_dataset(keys, folder, frames, numeric=numeric, verbatim=True)
        if not keys.group and not keys.fold and not str(keys.format).startswith("germeval"):
            for warning in ungrouped_columns(open_split(keys, "train", folder, frames, verbatim), keys):
                warn(warning)
        return dataset

    def _was_started_verbatim(self) -> bool:
        with self._options.database() as database:
            return catalogue.was_started_verbatim(database, self._name)
