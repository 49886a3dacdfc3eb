"""Which rows a study has tuned on, so that a refit never scores one of them as a test row."""

import csv
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gramtune.data.copies import FINGERPRINT, find_copies, worth_storing
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.data.hashes import text_hashes
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, warn
from gramtune.search.definition import digest
from gramtune.tasks.splitting import StudyData, holdout_mask

if TYPE_CHECKING:
    from gramtune.search.storage.queries import StoredStudy

_FILE_NAME = ".rows.npz"


def _no_fingerprints() -> Array:
    return np.zeros(0, FINGERPRINT)


@dataclass(frozen=True)
class RowHistory:
    """Hashes of a result's rows, with no text. They are kept in the result's folder, and so change with the model.

    Attributes:
        created: when the study was created. A later study of the same name has no use for this history.
        refitted: whether the result is of other rows than the search was.
        texts, labels: the hashes of each row of train and dev, before any holdout.
        held_out: the mask of the rows of train that `holdout` took.
        tuned: the texts and ids that this result, or an earlier one of the study, was tuned on.
        tested: the texts of the test set.
        tuned_fingerprints, tested_fingerprints: what the near copies of those texts are known by. Release 0.2 stored
            none.
    """

    created: str
    refitted: bool
    texts: Array
    labels: Array
    held_out: Array
    tuned: Array
    tested: Array
    tuned_fingerprints: Array = field(default_factory=_no_fingerprints)
    tested_fingerprints: Array = field(default_factory=_no_fingerprints)

    @classmethod
    def of(cls, created: str, whole: Dataset, held_out: Array, data: StudyData, has_ids: bool) -> "RowHistory":
        """The history of a result that was tuned and tested on `data`, and has no earlier result."""
        tuned = np.unique(text_hashes(data.tuning.text_keys))
        if has_ids:
            tuned = np.union1d(tuned, np.setdiff1d(_ids(data.tuning), _repeated_ids(whole)))
        tested = text_hashes(data.dataset.test.text_keys if data.dataset.test else ())
        return cls(
            created=created,
            refitted=False,
            texts=text_hashes(whole.tuning.texts),
            labels=_labels(whole.tuning),
            held_out=held_out,
            tuned=tuned,
            tested=tested,
            tuned_fingerprints=_fingerprints(data.tuning),
            tested_fingerprints=_fingerprints(data.dataset.test),
        )

    @classmethod
    def load(cls, outputs: Path, created: str) -> "RowHistory | None":
        """The history of the latest result. A killed command may have left that result under a hidden name."""
        paths = [path for path in outputs.glob(f"*/{_FILE_NAME}") if path.parent.suffix != ".part"]
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
            with suppress(OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile), np.load(path) as arrays:
                history = cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
                if history.created == created:
                    return history
        return None

    @classmethod
    def recover(cls, outputs: Path, whole: Dataset, texts_digest: str) -> "RowHistory":
        """A history for a study that has none. Unless its old predictions identify the tuned rows, all count so."""
        tuned = whole.tuning
        for path in outputs.glob("*/cv-predictions.tsv"):
            with suppress(OSError, ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
                ids = {row[0] for row in csv.reader(file, delimiter="\t") if row}
                rows = whole.tuning.take(np.array([id in ids for id in whole.tuning.ids], bool))
                if digest(rows.parts.tolist()) == texts_digest:
                    tuned = rows
        nothing = text_hashes(())
        return cls("", False, nothing, nothing, np.zeros(0, bool), text_hashes(tuned.text_keys), nothing)

    def save(self, folder: Path) -> None:
        np.savez(folder / _FILE_NAME, **vars(self))

    def after(self, earlier: "RowHistory | None", refitted: bool) -> "RowHistory":
        """This history as the successor of `earlier`, whose tuned rows stay tuned."""
        if not earlier:
            return replace(self, refitted=refitted)
        tuned = np.union1d(self.tuned, earlier.tuned)
        fingerprints = worth_storing(np.concatenate([self.tuned_fingerprints, earlier.tuned_fingerprints]))
        return replace(self, refitted=refitted, tuned=tuned, tuned_fingerprints=fingerprints)

    def without_misleading_ids(self, whole: Dataset) -> "RowHistory":
        """This history without the ids that several rows have now, or without all if the rows were numbered anew."""
        tuned = np.setdiff1d(self.tuned, _repeated_ids(whole))
        ids = np.concatenate([_ids(corpus) for corpus in whole.splits.values()])
        keys = np.concatenate([text_hashes(corpus.text_keys) for corpus in whole.splits.values()])
        was_only_tested = np.isin(keys, self.tested) & ~np.isin(keys, tuned)
        if 2 * np.isin(ids[was_only_tested], tuned).sum() > was_only_tested.sum():
            tuned = np.setdiff1d(tuned, ids)
        return replace(self, tuned=tuned)

    def is_of(self, whole: Dataset) -> bool:
        """Whether the result had these very texts and labels."""
        same_texts = np.array_equal(self.texts, text_hashes(whole.tuning.texts))
        return same_texts and np.array_equal(self.labels, _labels(whole.tuning))

    def was_tuned_on(self, corpus: Corpus) -> Array:
        """The mask of the documents whose id or text, or a near copy of that text, was tuned on."""
        return self._has_tuned_text(corpus) | np.isin(_ids(corpus), self.tuned)

    def _has_tuned_text(self, corpus: Corpus) -> Array:
        return _has_known_text(corpus, self.tuned, self.tuned_fingerprints)

    def _has_tested_text(self, corpus: Corpus) -> Array:
        return _has_known_text(corpus, self.tested, self.tested_fingerprints)

    def holdout_mask(self, whole: Dataset, share: float, seed: int) -> Array:
        """A refit's holdout: the old test rows and a `share` of the new rows, or with dates the latest rows.

        It takes no row that the study has tuned on.
        """
        train = whole.train
        has_same_texts = np.array_equal(self.texts, text_hashes(whole.tuning.texts))
        if has_same_texts and len(train) == len(self.held_out) and train.is_random[self.held_out].all():
            return self.held_out
        is_tuned = self.was_tuned_on(train)
        held_out = self._has_tested_text(train)
        if train.dates is not None:
            return np.asarray(holdout_mask(train, share, seed) & ~is_tuned)
        is_new = ~is_tuned & ~held_out
        if is_new.any():
            with suppress(InputError):  # A handful of new rows all go to training.
                held_out[is_new] = holdout_mask(train.take(is_new), share, seed)
        in_held_out_group = np.isin(train.groups, train.groups[held_out & train.is_random])
        in_tuned_group = np.isin(train.groups, train.groups[is_tuned])
        return np.asarray(in_held_out_group & ~in_tuned_group)

    def without_tuned_test_rows(self, dataset: Dataset) -> Dataset:
        """A row that has moved from training to the test set is left out. A copy stays, as in any study."""
        test = dataset.test
        if not test:
            if dataset.test_is_holdout:
                warn(
                    "No row is held out, so there is no test score: the earlier search may have tuned on every row "
                    "that could be held out. Add new rows, or name a `test` file under [data]."
                )
            return replace(dataset, test=None, test_is_holdout=False)
        has_moved = self._has_tuned_text(test) & ~self._has_tested_text(test) & ~test.is_among(dataset.tuning)
        if not (test.targets and has_moved.any()):
            return dataset
        warn(
            "The study has tuned on these test rows, which would make the test score too high, so they are left out: "
            f"{test.where(has_moved)}."
        )
        return replace(dataset, test=test.take(~has_moved) or None)

    def changes(self, whole: Dataset) -> Iterator[tuple[int, str]]:
        """How many rows are new, edited, removed and relabelled, with that word. A recovered history knows none."""
        texts = text_hashes(whole.tuning.texts)
        labels = _labels(whole.tuning)
        if not len(self.texts):
            return
        is_known = np.isin(texts, self.texts)
        unknown = whole.tuning.take(~is_known)
        missing = int((~np.isin(self.texts, texts)).sum())
        edited = min(int((self.was_tuned_on(unknown) | self._has_tested_text(unknown)).sum()), missing)
        yield len(unknown) - edited, "new"
        yield edited, "edited"
        yield missing - edited, "removed"
        yield int((is_known & ~np.isin(texts ^ labels, self.texts ^ self.labels)).sum()), "relabelled"

    def surplus_labels(self, whole: Dataset) -> int:
        """How many labels of the rows that remain were not among them before. Sorting a column adds none."""
        texts = text_hashes(whole.tuning.texts)
        now = Counter(_labels(whole.tuning)[np.isin(texts, self.texts)].tolist())
        before = Counter(self.labels[np.isin(self.texts, texts)].tolist())
        return (now - before).total()


def created_at(studies: Sequence["StoredStudy"]) -> str:
    return min((str(study.attributes["created"]) for study in studies if study.made_by_gramtune), default="")


def _ids(corpus: Corpus) -> Array:
    return text_hashes(f"id {id}" for id in corpus.ids)


def _repeated_ids(whole: Dataset) -> Array:
    """The hashes of the ids that several rows have, in one split or in several."""
    ids, counts = np.unique(np.concatenate([_ids(corpus) for corpus in whole.splits.values()]), return_counts=True)
    return np.asarray(ids[counts > 1])


def _fingerprints(corpus: Corpus | None) -> Array:
    if not corpus or corpus.fingerprints is None:
        return _no_fingerprints()
    return worth_storing(corpus.fingerprints)


def _has_known_text(corpus: Corpus, key_hashes: Array, fingerprints: Array) -> Array:
    is_known = np.isin(text_hashes(corpus.text_keys), key_hashes)
    if corpus.fingerprints is not None:
        is_known |= find_copies(corpus.fingerprints, fingerprints) >= 0
    return is_known


def _labels(corpus: Corpus) -> Array:
    return text_hashes(map(repr, zip(*(column.tolist() for column in corpus.targets.values()), strict=True)))
