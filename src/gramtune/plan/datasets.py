"""Parsing a study's tables once, from its files or from the synthetic sample that stands in for them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from gramtune.data.cleaning import with_copies_grouped, without_oversampling
from gramtune.data.copies import with_fingerprints
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import SPLITS, Dataset, ParsedFiles, dataset_of, open_split, parse_files, training_columns
from gramtune.data.documents import unlabelled_corpus
from gramtune.data.holding import hold_rows
from gramtune.data.inspection import unused_column_warnings
from gramtune.data.picks import batch_rows, with_batch_restored
from gramtune.data.readers.table import Table
from gramtune.data.samples import write_sample
from gramtune.plan.finding import DATA_FOLDER
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, quoted, warn


class DatasetReader:
    """Parses the tables when it is made, and gives their targets as numbers or as labels.

    Args:
        inspects: whether to warn of unused columns that look like a verdict, a date or a source.
        train_tables: the training tables with their rows held, if the caller has already parsed them.
    """

    def __init__(self, settings: Settings, inspects: bool, train_tables: Sequence[Table] = ()) -> None:
        self._settings = settings
        self._datasets: dict[bool, Dataset] = {}
        with _data_folder(settings) as folder:
            self._files = _parse(settings, folder, inspects, train_tables)

    def read(self, numeric: bool) -> Dataset:
        """The splits before any holdout."""
        if numeric not in self._datasets:
            keys = self._settings.file.data
            dataset = dataset_of(self._files, keys, numeric)
            if dataset.amended:
                _refuse_study_of_first_release(self._settings)
            if self._settings.defaults.get("finds_near_copies"):
                if keys.duplicates == "group":
                    dataset = without_oversampling(dataset)
                dataset = with_fingerprints(dataset)
            self._datasets[numeric] = with_copies_grouped(dataset) if keys.duplicates == "group" else dataset
        return self._datasets[numeric]

    def suggested(self) -> list[Corpus]:
        """For each file that has rows of a batch, their documents, whether or not they have been labelled."""
        keys = self._settings.file.data.model_copy(update={"date": None})
        corpora = []
        for cells in chain.from_iterable(self._files.splits.values()):
            in_batch = batch_rows(cells, keys)
            if in_batch.any():
                corpora.append(unlabelled_corpus([with_batch_restored(cells.take(in_batch), keys)], keys))
        return corpora


def _parse(settings: Settings, folder: Path, inspects: bool, train_tables: Sequence[Table]) -> ParsedFiles:
    keys = settings.file.data
    frames = settings.options.frames
    inspects = inspects and not str(keys.format).startswith("germeval")
    if not train_tables:
        train_tables = open_split(keys, "train", folder, frames)
        if inspects:
            for table in train_tables:
                hold_rows(table, *training_columns(keys))
    files = parse_files(keys, folder, frames, train_tables)
    if inspects:
        for message in unused_column_warnings(train_tables, keys):
            warn(message)
    for table in train_tables:
        table.rows = []  # `files` has the cells that the study uses.
    return files


@contextmanager
def _data_folder(settings: Settings) -> Iterator[Path]:
    given = settings.options.data
    if given and not given.is_dir():
        raise InputError(f"--data must be a folder, and there is none at {given}.")
    if not settings.sample:
        yield settings.folder
        return
    names = [source.path for split in SPLITS for source in getattr(settings.file.data, split)]
    warn(
        "This is a SYNTHETIC sample, and its scores say nothing about the real task. For the real data, "
        f"put {quoted(names)} in {DATA_FOLDER}/ or name their folder with --data."
    )
    with tempfile.TemporaryDirectory(prefix="synthetic-") as folder:
        write_sample(settings.sample, Path(folder))
        yield Path(folder)


def _refuse_study_of_first_release(settings: Settings) -> None:
    """Release 0.1 read every row and spelling as it stood, and did not store the version of its reader."""
    if any("reader" not in study.attributes for study in settings.stored):
        raise InputError(
            f"gramtune 0.1.0 started {settings.name!r}. That release read second headers and rows of totals as data, "
            "and spellings such as 1 and 1.0 as different labels, so its trials cannot be compared with new ones. "
            "Start again under another --name. `best`, `list` and the dashboard still show the old trials."
        )
