"""Which task a variant learns, and how the rows are divided into the holdout and the folds."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from gramtune.data.cleaning import with_outliers_clipped
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.metrics.registry import METRICS
from gramtune.plan.datasets import DatasetReader
from gramtune.plan.history import RowHistory
from gramtune.plan.positives import positive_labels, with_renamed_positive
from gramtune.plan.settings import Settings
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, warn
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.folds import assign_folds
from gramtune.tasks.labels import LabelTask, with_metric_labels
from gramtune.tasks.large_tables import enough_folds
from gramtune.tasks.registry import TASKS
from gramtune.tasks.splitting import StudyData, dev_as_fold, hold_out, holdout_mask
from gramtune.tasks.weighting import (
    with_rows_to_score,
    with_scaled_weights,
    with_weight_in_every_fold,
    with_weight_on_both_sides,
    without_weightless_test_labels,
)
from gramtune.variants.base import Variant


def dividing_variant(settings: Settings, variant: Variant) -> Variant:
    """The variant whose holdout and folds `variant` gets.

    All variants of a blend get those of its first classifier, which are stratified, or else of its first variant.
    """
    if not settings.file.blend:
        return variant
    classifiers = [listed for listed in settings.listed_variants if not listed.numeric]
    return (classifiers or settings.listed_variants)[0]


def _with_holdout(whole: Dataset, held_out: Array) -> Dataset:
    """The dataset after `hold_out`, with a warning of what the rows that a model picked have cost it."""
    dataset = hold_out(whole, held_out)
    if whole.train.picked is None or not dataset.test_is_holdout:
        return dataset
    if not dataset.test:
        warn(
            "Too few of the rows were drawn at random to hold any out, so there is no test score. Label more rows "
            "that are drawn at random."
        )
        return whole
    unused = held_out & whole.train.picked
    if unused.any():
        warn(
            f"A model picked {unused.sum():,} row(s) that share a group, a text or a period with the test rows. They "
            f"would make the test score too high, so the model does not learn from them: {whole.train.where(unused)}."
        )
    return dataset


class Divider:
    """Makes the `StudyData` of each variant. Variants of the same task get the same object.

    Args:
        refitted: in a refit, the rows of the study's earlier results. None of those that were tuned on is tested on.
    """

    def __init__(self, settings: Settings, reader: DatasetReader, refitted: RowHistory | None) -> None:
        self._settings = settings
        self._file = settings.file
        self._reader = reader
        self._refitted = refitted
        self._masks: dict[bool, Array] = {}
        self._data: dict[tuple[type[Task], bool], StudyData] = {}
        self._validated: dict[tuple[type[Task], bool], StudyData] = {}

    def search_data(self, variant: Variant) -> StudyData:
        """The data that the variant's trials are scored on."""
        return self._validated_data(variant, holds_out=bool(self._file.data.holdout))

    def final_data(self, variant: Variant) -> StudyData:
        """The data of the final model. Beside a test file, it also has the rows that `holdout` kept from the search."""
        holds_out = self.search_data(variant).dataset.test_is_holdout
        if self._file.require:  # The more rows a promise rests on, the less it costs, so no fold is skipped.
            return self._shared_data(variant, holds_out)
        return self._validated_data(variant, holds_out)

    def held_out(self, variant: Variant) -> Array:
        """The mask of the rows of train that `holdout` takes."""
        numeric = dividing_variant(self._settings, variant).numeric
        if numeric not in self._masks:
            self._masks[numeric] = self._holdout_mask(self._reader.read(numeric))
        return self._masks[numeric]

    def _holdout_mask(self, dataset: Dataset) -> Array:
        share = self._file.data.holdout
        if not share:
            return np.zeros(len(dataset.train), bool)
        if self._refitted:
            return self._refitted.holdout_mask(dataset, share, self._file.seed)
        held_out = holdout_mask(dataset.train, share, self._file.seed)
        if self._settings.defaults.get("divides_by_weighted_rows"):
            return with_weight_on_both_sides(dataset.train, held_out, share, self._file.seed)
        return held_out

    def _validated_data(self, variant: Variant, holds_out: bool) -> StudyData:
        """The shared data, without the folds that a large table can skip."""
        data = self._shared_data(variant, holds_out)
        if not self._settings.may_skip_folds:
            return data
        key = (self._task_type(variant), holds_out)
        if key not in self._validated:
            dividing = self._shared_data(dividing_variant(self._settings, variant), holds_out)
            metric = METRICS.get(self._file.metric or self._settings.defaults[f"metric.{dividing.task.name}"])
            scores_positive_class = bool(metric and metric.is_of_positive_class)
            self._validated[key] = data.on_first_folds(enough_folds(dividing, scores_positive_class))
        return self._validated[key]

    def _shared_data(self, variant: Variant, holds_out: bool) -> StudyData:
        task_type = self._task_type(variant)
        if (task_type, holds_out) not in self._data:
            self._data[task_type, holds_out] = self._new_data(variant, task_type, holds_out)
        return self._data[task_type, holds_out]

    def _new_data(self, variant: Variant, task_type: type[Task], holds_out: bool) -> StudyData:
        file = self._file
        dataset = self._dataset(variant, holds_out)
        task = self._with_metric_labels(self._learn(task_type, dataset.tuning))
        on_dev = file.validation == "dev"
        refits_on_dev = file.refit == "all"
        if not dataset.dev and (on_dev or not refits_on_dev):
            key = 'validation = "dev"' if on_dev else 'refit = "train"'
            raise InputError(
                f"`{key}` needs a dev set. Under [data], name a file as `dev`, or a column that marks the dev rows as "
                "`split`."
            )

        dividing = dividing_variant(self._settings, variant)
        if on_dev:
            folds = dev_as_fold(dataset)
        elif self._task_type(dividing) is task_type:
            folds = assign_folds(dataset.tuning, task.strata(dataset.tuning), file.folds, file.seed)
        else:
            folds = self._shared_data(dividing, holds_out).folds
        data = StudyData(dataset, task, folds, refits_on_dev, stratified=not dividing.numeric)
        if self._settings.defaults.get("divides_by_weighted_rows"):
            return with_weight_in_every_fold(data, file.folds, file.seed)
        return data

    def _learn(self, task_type: type[Task], tuning: Corpus) -> Task:
        keys = self._file.data
        if not issubclass(task_type, Classification):
            return task_type.learn(tuning, keys)
        if self._refitted:
            keys = with_renamed_positive(self._settings, tuning, self._positives)
        if task_type is Detection:
            positive = keys.positive or self._positives.get(keys.targets[0])
            return Detection.learn(tuning, keys.model_copy(update={"positive": positive}))
        return task_type.learn(tuning, keys).with_positives(self._positives)

    @cached_property
    def _positives(self) -> dict[str, str]:
        """The positive labels follow from all the rows of train and dev, so that no seed or holdout changes them."""
        return positive_labels(self._settings, self._reader.read(numeric=False).tuning, bool(self._refitted))

    def _dataset(self, variant: Variant, holds_out: bool) -> Dataset:
        dataset = self._reader.read(variant.numeric)
        dividing = dividing_variant(self._settings, variant)
        if list(dataset.train.ids) != list(self._reader.read(dividing.numeric).train.ids):
            raise InputError(
                f"`{variant.name}` and `{dividing.name}` can use different rows, since some target values are not "
                "numbers, so they cannot be blended. Make every target value a number, or remove one of the two from "
                "`variants`."
            )
        if holds_out:
            dataset = _with_holdout(dataset, self.held_out(variant))
        if self._refitted:
            dataset = self._refitted.without_tuned_test_rows(dataset)
        if self._file.data.outliers == "clip":
            dataset = with_outliers_clipped(dataset)
        dataset = without_weightless_test_labels(dataset)
        if self._file.validation != "dev":
            dataset = with_rows_to_score(dataset, self._file.folds, bool(self._file.require))
        if self._settings.defaults.get("scales_weights"):
            dataset = with_scaled_weights(dataset)
        return dataset

    def _with_metric_labels(self, task: Task) -> Task:
        has_classifier = any(not variant.numeric for variant in self._settings.named_variants)
        if not self._file.metric_labels or (task.numeric and has_classifier):  # The labels are for the classifier.
            return task
        if not isinstance(task, LabelTask):
            raise InputError("`metric_labels` names classes, but the targets are numbers; remove it.")
        return with_metric_labels(task, self._file.metric_labels)

    def _task_type(self, variant: Variant) -> type[Task]:
        for task_type in TASKS.values():
            if not task_type.is_asked_for(self._file.data):
                continue
            if task_type.numeric != variant.numeric:
                predicts = "numbers" if variant.numeric else "labels"
                raise InputError(
                    f"`{variant.name}` predicts {predicts}, so it cannot learn a `{task_type.name}` target. Choose "
                    "another variant."
                )
            return task_type
        if self._file.blend and not variant.numeric:
            return self._task_type_of_blended_classifiers(variant)
        return variant.task_type

    def _task_type_of_blended_classifiers(self, variant: Variant) -> type[Task]:
        """All classifiers of a blend share one coding of the classes, and one weighting of the rows."""
        keys = self._file.data
        classifiers = [listed for listed in self._settings.listed_variants if not listed.numeric] or [variant]
        task_types = {classifier.task_type for classifier in classifiers}
        if task_types == {Detection} or (keys.selected and Detection in task_types):
            return Detection
        if keys.selected:
            with suppress(InputError):  # Targets that cannot be bias-adjusted get a warning, as outside a blend.
                self._learn(Detection, self._reader.read(numeric=False).tuning)
                return Detection
        return Classification
