"""What a study hands to its variants: the documents by split, the task and the folds."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramtune.data.corpus import Corpus, first_seen_codes
from gramtune.data.dataset import Dataset
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.tasks.base import Task
from gramtune.tasks.calibration import Loss
from gramtune.tasks.folds import assign_folds, periods_in_time, stratified_group_split


@dataclass(frozen=True)
class StudyData:
    """The documents and how they are divided.

    Attributes:
        folds: the fold of each tuning document, from 0. As in scikit-learn's `PredefinedSplit`, −1 marks a document
            that is only ever trained on. To validate on dev, train has −1 and dev is the only fold. With dates, the
            earliest documents have −1, and the folds follow them in time. Documents that a model picked have −1.
        refits_on_dev: whether the final model is also fitted on dev.
        stratified: whether the folds and the holdout, where they are drawn, follow the classes.
        skipped_folds: how many further folds of a large table were drawn, and are not validated. Their rows have −1.
    """

    dataset: Dataset
    task: Task
    folds: Array
    refits_on_dev: bool = True
    stratified: bool = False
    skipped_folds: int = 0

    @property
    def tuning(self) -> Corpus:
        return self.dataset.tuning

    @property
    def on_dev(self) -> bool:
        """Whether trials are validated on dev, instead of by cross-validation."""
        return self.fold_count == 1 and not self.skipped_folds

    @property
    def scoring_words(self) -> str:
        """What a trial is scored on, for a message."""
        if self.on_dev:
            return "on dev"
        if self.skipped_folds:
            return f"on {self.fold_count} of {self.drawn_folds} folds"
        return f"on {self.fold_count} folds"

    @property
    def forward(self) -> bool:
        """Whether each fold is scored by a model of earlier documents alone."""
        if self.fold_count == 1 or self.skipped_folds:
            return False
        return bool((self.folds[self.tuning.is_random] < 0).any())

    @cached_property
    def validated(self) -> Corpus:
        """The documents that have out-of-fold predictions."""
        return self.tuning.take(self.folds >= 0) if (self.folds < 0).any() else self.tuning

    @property
    def validated_order(self) -> Array:
        """The indices that put the folds' documents, taken fold after fold, in the order of `validated`."""
        return np.argsort(np.argsort(self.folds[self.folds >= 0], kind="stable"))

    @property
    def final_training(self) -> Corpus:
        """The documents that the final model is fitted on, which are the first of the tuning documents."""
        return self.tuning if self.refits_on_dev else self.dataset.train

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def drawn_folds(self) -> int:
        """The number of folds, including those that a large table skips."""
        return self.fold_count + self.skipped_folds

    @property
    def fold_masks(self) -> list[Array]:
        return [self.folds == fold for fold in range(self.fold_count)]

    @cached_property
    def train_masks(self) -> list[Array]:
        """For each fold, the mask of the documents that its model is fitted on."""
        if self.on_dev:
            return [self.folds < 0]
        masks = self._forward_train_masks() if self.forward else [~rows for rows in self.fold_masks]
        if self.tuning.picked is None:
            return masks
        return [mask & ~left_out for mask, left_out in zip(masks, self._picked_rows_left_out(), strict=True)]

    def _picked_rows_left_out(self) -> Array:
        """(folds, documents) the picked documents that each fold's model does not learn from.

        Those that give no fold away are dealt out evenly. A fold's model then has the same mix of picked and random
        rows as the final model, so that a calibration of its scores suits the final model too.
        """
        picked = ~self.tuning.is_random
        left_out = np.array([picked & self._gives_away(rows) for rows in self.fold_masks])
        if not self.forward:
            rows = np.flatnonzero(picked & ~left_out.any(axis=0))
            by_stratum = rows[np.argsort(self.task.strata(self.tuning)[rows], kind="stable")]
            for fold in range(self.fold_count):
                left_out[fold, by_stratum[fold :: self.drawn_folds]] = True
        return left_out

    def _gives_away(self, scored: Array) -> Array:
        """The mask of the documents that share a group or a user's fold with the `scored` ones, or are no earlier."""
        tuning = self.tuning
        is_related = np.isin(tuning.groups, tuning.groups[scored])
        if tuning.fold_names is not None:
            is_related |= np.isin(tuning.fold_names, np.unique(tuning.fold_names[scored]))
        if tuning.dates is not None:
            is_related |= tuning.dates >= tuning.dates[scored].min()
        return is_related

    def _forward_train_masks(self) -> list[Array]:
        groups = self.tuning.groups
        masks = []
        for fold in range(self.fold_count):
            # A group may span several dates, so its earlier documents are left out too.
            shares_a_group = np.isin(groups, groups[self.folds == fold])
            masks.append((self.folds < fold) & ~shares_a_group)
        if min(mask.sum() for mask in masks) < 0.1 * ((self.folds < 0) & self.tuning.is_random).sum():
            raise InputError(
                "Nearly all earlier rows share a `group` or a text with later ones. Those are kept out of a fold's "
                "training part, so a fold has little to learn from. Under [data], remove `group` if it is set. If the "
                'same texts really recur over time, set `duplicates = "keep"` there.'
            )
        return masks

    def loss(self, name: str) -> Loss:
        """What blending and calibration minimise on the out-of-fold scores of one target."""
        # How far a calibration shrinks depends on the number of rows, and not on the scale of the weights.
        unit = 1 if self.tuning.weights is None else self.tuning.weights.mean()
        tuning_loss = self.task.fitting.loss(self.tuning, name).weighted(self.tuning.copy_weights / unit)
        validated_loss = self.task.fitting.loss(self.validated, name).weighted(self.validated.copy_weights / unit)
        is_trained_on = np.arange(len(self.tuning)) < len(self.final_training)
        tuning_loss = tuning_loss.weighted(is_trained_on * self.task.share_factors(self.tuning))
        return validated_loss.out_of_fold(tuning_loss, self.folds)

    def inner_folds(self, fold: int, seed: int) -> Array:
        """The folds of a nested search that leaves `fold` out. The user's folds are kept if at least two remain."""
        corpus = self.tuning.take(self.train_masks[fold])
        if self.fold_count == 2:
            corpus = replace(corpus, fold_names=None)
        folds = assign_folds(corpus, self.task.strata(corpus), self.drawn_folds, seed)
        return _without_later_folds(folds, self.fold_count) if self.skipped_folds else folds

    def on_first_folds(self, count: int) -> "StudyData":
        """The same documents, of which only the first `count` folds are validated."""
        if count == self.fold_count:
            return self
        return replace(self, folds=_without_later_folds(self.folds, count), skipped_folds=self.fold_count - count)

    def take(self, rows: Array) -> "StudyData":
        """The tuning documents that the mask marks, each in its fold."""
        train = self.dataset.train
        dev = self.dataset.dev
        dataset = Dataset(train.take(rows[: len(train)]), dev.take(rows[len(train) :]) if dev else None)
        return replace(self, dataset=dataset, folds=self.folds[rows])

    def without_fold(self, fold: int, inner_folds: Array) -> "StudyData":
        """The data of a nested search, whose test set is that fold."""
        dataset = Dataset(self.tuning.take(self.train_masks[fold]), test=self.tuning.take(self.folds == fold))
        return StudyData(dataset, self.task, inner_folds, skipped_folds=self.skipped_folds)


def _without_later_folds(folds: Array, count: int) -> Array:
    """The folds under which only the first `count` are validated."""
    return np.where(folds < count, folds, -1)


def dev_as_fold(dataset: Dataset) -> Array:
    """The folds under which every trial is fitted on train and scored on dev."""
    return np.where(np.arange(len(dataset.tuning)) < len(dataset.train), -1, 0)


def holdout_mask(train: Corpus, share: float, seed: int) -> Array:
    """The documents to keep for the test: a seeded `share` of every class in whole groups, or the latest rows.

    The share is of the random rows. A row that a model picked is kept from training only along with its group or date.
    """
    if train.dates is not None:
        if len(np.unique(train.dates)) < 4:
            raise InputError(
                "`date` needs four different dates: one to hold out, and three for the folds. Give finer dates, or "
                "remove `date` from [data]."
            )
        return np.asarray(periods_in_time(train.dates, np.array([1 - share])) == 1)
    if train.picked is not None:
        is_tested = np.zeros(len(train), bool)
        if train.is_random.any():
            with suppress(InputError):  # A handful of random rows all go to training.
                random_rows = replace(train.take(train.is_random), picked=None)
                is_tested[train.is_random] = holdout_mask(random_rows, share, seed)
        return np.isin(train.groups, train.groups[is_tested])
    columns = [column for column in train.targets.values() if column.dtype == object]
    if train.selected is not None:
        columns.append(train.selected)
    strata = np.zeros(len(train), np.int64)
    if columns:
        strata = first_seen_codes(list(zip(*columns, strict=True)))
    held_out: Array = stratified_group_split(strata, train.groups, np.array([1 - share, share]), seed) == 1
    if held_out.all() or not held_out.any():
        raise InputError(f"There are too few rows or groups to hold out {share:.0%}; remove `holdout` from [data].")
    return held_out


def hold_out(dataset: Dataset, held_out: Array) -> Dataset:
    """Take the rows out of the search even if there is a test file, so that adding that file later changes no trial."""
    test = dataset.test or dataset.train.take(held_out & dataset.train.is_random)
    return replace(dataset, train=dataset.train.take(~held_out), test=test, test_is_holdout=not dataset.test)
