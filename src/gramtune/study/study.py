"""A study file under one command's options. It decides the data, task and folds that each variant is given."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gramtune.arrays import Array
from gramtune.console import notice, warn
from gramtune.data import inspection
from gramtune.data.dataset import SPLITS, Dataset
from gramtune.data.readers.formats import matching_paths
from gramtune.data.samples import SAMPLES, SELECTED_SHARE
from gramtune.errors import InputError, quoted
from gramtune.metrics.registry import METRICS, Metric, metric_of_function
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.results.blend import BLEND
from gramtune.search.queue.enqueueing import enqueued_for
from gramtune.search.variant_search import VariantSearch, inner_name
from gramtune.study.datasets import DATA_FOLDER, DatasetReader
from gramtune.study.options import Options
from gramtune.studyfile.loading import as_toml_values, locate, read_study_file, study_of
from gramtune.studyfile.schema import StudyFile
from gramtune.studyfile.space import Params
from gramtune.tasks.base import Prediction, TargetKind, Task, TuningTarget
from gramtune.tasks.checks import scoring_warnings, tuning_warnings
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.folds import assign_folds
from gramtune.tasks.leaks import leak_warnings
from gramtune.tasks.metric_labels import with_metric_labels
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.splitting import StudyData, dev_as_fold, hold_out, holdout_mask
from gramtune.variants.base import Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.registry import find_variant, space_of


class Study:
    """What a user calls a study: one Optuna study or more for each variant. No data is read until it is needed.

    Attributes:
        label: what the user called it on the command line.
        variants: the variants that this command works on.
        sample: the built-in name whose synthetic sample stands in for the data, if one does.
    """

    def __init__(self, label: str, file: StudyFile, folder: Path, options: Options, sample: str | None = None) -> None:
        self.label, self.file, self.folder, self.options, self.sample = label, file, folder, options, sample
        if file.blend and BLEND in file.variants:
            raise InputError(f"With `blend = true`, {BLEND!r} names the blend; remove it from `variants`.")
        whole_blend = file.blend and BLEND in options.variants
        names = [*file.variants * whole_blend, *(name for name in options.variants if name != BLEND or not whole_blend)]
        self.variants = [find_variant(name) for name in dict.fromkeys(names or file.variants)]
        self._reader = DatasetReader(file, folder, options, sample)
        self._data: dict[type[Task], StudyData] = {}
        self._jobs: dict[str, VariantSearch] = {}

    @classmethod
    def open(cls, study: str | Path | Mapping[str, Any], options: Options) -> "Study":
        """`study` is a study file, a built-in name, or a study file's keys with paths from the working directory."""
        overrides = {"trials": options.trials, "name": options.name, "seed": options.seed}
        overrides["metric"] = options.metric if isinstance(options.metric, str) else None
        overrides["sampler"] = options.sampler if isinstance(options.sampler, str) else None
        data_overrides = {"selected_share": options.selected_share}
        if isinstance(study, Mapping):
            keys = {"name": "study"} | as_toml_values(study)
            for split in SPLITS if isinstance(keys.get("data"), dict) else ():
                if hasattr(keys["data"].get(split), "columns"):
                    options = replace(options, frames={split: keys["data"].pop(split), **options.frames})
            return cls("STUDY", study_of(keys, overrides, data_overrides, "The study"), options.data or Path(), options)
        path, built_in = locate(study)
        file = read_study_file(path, overrides, data_overrides)
        folder = options.data or (DATA_FOLDER if built_in else path.parent)
        sources = [source for split in SPLITS for source in getattr(file.data, split)]
        has_data = any(_has_files(source.path, folder, path.stem) for source in sources)
        if not built_in or path.stem not in SAMPLES or options.data or has_data or "train" in options.frames:
            return cls(str(study), file, folder, options)

        overrides["name"] = file.name.removesuffix("-sample") + "-sample"
        overrides["trials"] = options.trials or SAMPLES[path.stem].trials
        share = (options.selected_share or SELECTED_SHARE) if file.data.selected else None
        return cls(str(study), read_study_file(path, overrides, {"selected_share": share}), folder, options, path.stem)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def outputs(self) -> Path:
        return self.options.out / self.name

    @property
    def listed_variants(self) -> list[Variant]:
        """The variants of the study file, whether or not this command works on them."""
        return [find_variant(name) for name in dict.fromkeys(self.file.variants)]

    @property
    def sample_notice(self) -> str | None:
        return self._reader.sample_notice

    @property
    def delete_command(self) -> str:
        return self.options.command("delete", self.name, study=False)

    def command(self, verb: str, *flags: str) -> str:
        return self.options.command(verb, self.label, *flags)

    def search(self, variant: Variant) -> VariantSearch:
        """The variant's job. Building it checks all the input, so mistakes show before the database is touched."""
        if variant.name not in self._jobs:
            file = self.file
            space = space_of(variant, file.space, [*self.variants, *self.listed_variants])
            variant.covering_params(space)
            data = self.data(variant)
            targets = variant.tuning_targets(data.task)
            cv = CrossValidation(data, targets, self._metric(variant, targets), space, file.seed)
            for warning in [*tuning_warnings(data, targets, cv.metric), *self._ignored_keys(variant, data.task)]:
                warn(warning)
            configured = variant.configure(file.data, data.tuning, self.folder, self.options.cache)
            for corpus in data.dataset.splits.values():
                warn_of_wordless_texts(corpus, configured.stop_words, f"`{variant.name}`")
            self._jobs[variant.name] = VariantSearch(self.name, configured, cv, synthetic=bool(self.sample))
        return self._jobs[variant.name]

    def enqueued(self, search: VariantSearch) -> list[Params]:
        return enqueued_for(search, self.file.enqueue, [*self.variants, *self.listed_variants])

    def inner_jobs(self, search: VariantSearch) -> Iterator[VariantSearch]:
        """The same search inside each fold's training part."""
        data, leader = search.cv.data, self.data(self._split_leader(search.variant))
        if data.on_dev:
            raise InputError(
                '--nested repeats the search inside each fold, and `validation = "dev"` has no folds. '
                "The test score is the unbiased one there."
            )
        for fold in range(data.fold_count):
            inner = data.without_fold(fold, leader.inner_folds(fold, self.file.seed))
            yield replace(search, name=inner_name(search.name, fold), cv=replace(search.cv, data=inner))

    def blend_leader(self) -> VariantSearch:
        """The job whose task and metric the blend has: that of the first listed variant that can use the metric."""
        listed = self.listed_variants
        return self.search(next((variant for variant in listed if self._can_use_metric(variant)), listed[0]))

    def data(self, variant: Variant) -> StudyData:
        """The documents, task and folds for a variant. In a blend, all variants get the same holdout and folds."""
        if (task_type := self._task_type(variant)) not in self._data:
            keys, leader = self.file.data, self._split_leader(variant)
            dataset = self._reader.read(variant.numeric)
            if list(dataset.train.ids) != list(self._reader.read(leader.numeric).train.ids):
                raise InputError(
                    f"`{variant.name}` and `{leader.name}` can use different rows, so they cannot be blended. "
                    "Make every target a number."
                )
            if keys.holdout:
                held_out = holdout_mask(self._reader.read(leader.numeric).train, keys.holdout, self.file.seed)
                dataset = self._with_holdout(dataset, held_out)
            task = self._with_metric_labels(task_type.learn(dataset.tuning, keys))
            on_dev, refits_on_dev = self.file.validation == "dev", self.file.refit == "all"
            if not dataset.dev and (on_dev or not refits_on_dev):
                key = 'validation = "dev"' if on_dev else 'refit = "train"'
                raise InputError(f"`{key}` needs a dev set. Name one as `dev` under [data], or with `split`.")
            if on_dev:
                folds = dev_as_fold(dataset)
            elif self._task_type(leader) is task_type:
                folds = assign_folds(dataset.tuning, task.strata(dataset.tuning), self.file.folds, self.file.seed)
            else:
                folds = self.data(leader).folds
            warnings = list(inspection.dataset_warnings(dataset, keys, task.labels_keep_case, on_dev))
            for scored in (dataset.dev, dataset.test):
                warnings += scoring_warnings(task, scored) if scored and scored.targets else ()
            self._data[task_type] = StudyData(dataset, task, folds, refits_on_dev, not leader.numeric)
            for warning in [*warnings, *leak_warnings(self._data[task_type])]:
                warn(warning)
        return self._data[task_type]

    def _with_metric_labels(self, task: Task) -> Task:
        """A regressor that is blended with classifiers has no use for them."""
        has_classifier = any(not variant.numeric for variant in (*self.variants, *self.listed_variants))
        if not self.file.metric_labels or (task.numeric and has_classifier):
            return task
        return with_metric_labels(task, self.file.metric_labels)

    def _task_type(self, variant: Variant) -> type[Task]:
        keys = self.file.data
        if keys.multilabel and variant.numeric:
            raise InputError(f"`{variant.name}` predicts numbers, so it cannot learn a `multilabel` target; use `svm`.")
        if keys.multilabel:
            return MultiLabel
        if not self.file.blend or variant.numeric:
            return variant.task_type
        # All classifiers of a blend share one coding of the classes, and one weighting of the rows.
        task_types = {listed.task_type for listed in self.listed_variants if not listed.numeric} or {variant.task_type}
        if task_types == {Detection} or (keys.selected and Detection in task_types):
            return Detection
        with suppress(InputError):  # Targets that cannot be bias-adjusted get a warning, as they do outside a blend.
            if keys.selected and Detection.learn(self._reader.read(numeric=False).tuning, keys):
                return Detection
        return Classification

    def _split_leader(self, variant: Variant) -> Variant:
        """The variant that decides the holdout and folds. A blend prefers a classifier, whose splits are stratified."""
        return min(self.listed_variants, key=lambda listed: listed.numeric) if self.file.blend else variant

    @staticmethod
    def _with_holdout(dataset: Dataset, held_out: Array) -> Dataset:
        if dataset.test:
            warn(
                f"With a test file, the {held_out.sum():,} documents of `holdout` are neither trained on nor scored. "
                "To train on them, remove `holdout` and start a study of another name."
            )
        return hold_out(dataset, held_out)

    def _metric(self, variant: Variant, targets: list[TuningTarget]) -> Metric:
        data, asked = self.data(variant), self.file.metric
        usable = _usable_metrics(data.task, targets)
        if callable(function := self.options.metric):
            if self.file.blend and variant.numeric != self.listed_variants[0].numeric:
                return METRICS[usable[0]]
            perfect = Prediction(data.task.gold(data.tuning))
            return metric_of_function(function, data.task.scored_set_function(data.tuning, targets[0])(perfect))
        if asked is None or asked in usable:
            return METRICS[asked or usable[0]]
        if self.file.blend and any(map(self._can_use_metric, self.listed_variants)):
            notice(f"`{variant.name}` cannot be tuned for {asked} on these targets, so it is tuned for {usable[0]}.")
            return METRICS[usable[0]]
        raise InputError(
            f"`metric` cannot be {asked!r} for `{variant.name}` on these targets; "
            f"choose from {quoted(usable, most=20)}."
        )

    def _can_use_metric(self, variant: Variant) -> bool:
        task, asked = self.data(variant).task, None if callable(self.options.metric) else self.file.metric
        return asked is None or asked in _usable_metrics(task, variant.tuning_targets(task))

    def _ignored_keys(self, variant: Variant, task: Task) -> Iterator[str]:
        if self.file.adapt and not adapts(variant, task):
            yield (
                "`adapt` applies to the n-gram svm variants, with one label a row and no `selected`, "
                f"so `{variant.name}` ignores it."
            )
        readers = [other for other in (*self.variants, *self.listed_variants) if other.reads_side_inputs]
        if self.file.data.has_dense_inputs and not readers:
            yield "Only the dense-* variants use `embeddings`, `vectors` and `features`; add one to `variants`."
        if self.file.data.selected and not isinstance(task, Detection):
            yield (
                "`selected` applies to the word-* variants and to blends that find one `positive` class, "
                f"so `{variant.name}` scores are not bias-adjusted."
            )


def adapts(variant: Variant, task: Task) -> bool:
    """Unlabelled texts have no weights, so a bias-adjusted task is never adapted."""
    return variant.adapts and task.kind is TargetKind.CLASS and not isinstance(task, Detection)


def _usable_metrics(task: Task, targets: list[TuningTarget]) -> list[str]:
    return [
        name
        for name in task.tuning_metrics(targets[0])
        if all(name in task.tuning_metrics(target) for target in targets)
    ]


def _has_files(pattern: str, folder: Path, built_in: str) -> bool:
    """GermEval's two subtasks share their folders, so one's files must not count for the other."""
    return any(path.is_file() or any(path.glob(f"*{built_in}*")) for path in matching_paths(pattern, folder))
