"""A study file under one command's options. It decides the data, task and folds that each variant is given."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.console import notice
from gramtune.data import inspection
from gramtune.data.cleaning import with_wild_targets_clipped
from gramtune.data.dataset import Dataset
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.files import family_prompt
from gramtune.errors import GramtuneWarning, InputError, WarningLog, quoted
from gramtune.metrics.custom import custom_metric
from gramtune.metrics.registry import METRICS, Metric, Needs
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.plan.applying import ignored_keys
from gramtune.plan.datasets import DatasetReader
from gramtune.plan.finding import StudySource, find_study
from gramtune.plan.history import RowHistory, created_at
from gramtune.plan.options import Options
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.search.definition import VariantSearch, inner_name, other_rows
from gramtune.search.queue.enqueueing import enqueued_for
from gramtune.search.storage import catalogue
from gramtune.search.storage.queries import StoredStudy
from gramtune.study.shift import shift_warnings
from gramtune.studyfile.defaults import Defaults, schema_defaults, with_defaults
from gramtune.studyfile.space import Params
from gramtune.tasks.base import Task
from gramtune.tasks.checks import leak_warnings, scoring_warnings, tuning_warnings
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.folds import assign_folds
from gramtune.tasks.labels import LabelTask
from gramtune.tasks.registry import TASKS
from gramtune.tasks.splitting import StudyData, dev_as_fold, hold_out, holdout_mask
from gramtune.variants.base import Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.registry import BLEND, find_variant, space_of

_FIRST_DRAWN_SLOTS = 16


class Study:
    """What a user calls a study: one Optuna study or more for each variant. No data is read until it is needed.

    Attributes:
        variants: the variants that this command works on.
        warnings: those about its data and settings, so far.
        history: the rows of its latest result.
    """

    def __init__(
        self, source: StudySource, stored: Defaults | None = None, studies: Sequence[StoredStudy] = ()
    ) -> None:
        self.label, file, self.folder, self.options, self.sample = self._source = source
        metrics = {f"metric.{name}": kind.default_metric for name, kind in TASKS.items()}
        self._defaults = {**schema_defaults(), **metrics, **(stored or {})}
        self.file = file = with_defaults(file, self._defaults)
        if BLEND in file.variants:
            raise InputError(f"{BLEND!r} is no variant. Remove it from `variants`, and set `blend = true`.")
        names = list(self.options.variants or file.variants)
        if file.blend and BLEND in names:
            names = [*file.variants, *(name for name in names if name != BLEND)]
        self.variants = [find_variant(name) for name in dict.fromkeys(names)]
        self.warnings = WarningLog()
        self._reader = DatasetReader(source._replace(file=file), self.warnings)
        self._data: dict[type[Task], StudyData] = {}
        self._searches: dict[str, VariantSearch] = {}
        self._definitions = {one.attributes["variant"]: one.definition for one in studies if one.made_by_gramtune}
        self.history = RowHistory.load(self.outputs, created_at(studies)) if self._definitions else None

    @classmethod
    def open(cls, study: str | Path | Mapping[str, Any], options: Options) -> "Study":
        """`study` is a study file, a built-in name, or a study file's keys with paths from the working directory."""
        source = find_study(study, options)
        with options.database() as database:
            names = filter(None, [source.file.name, source.options.from_study])
            stored = next(filter(None, (catalogue.stored_defaults(database, name) for name in names)), None)
            return cls(source, stored, catalogue.studies_under(database, source.file.name))

    @cached_property
    def is_refit(self) -> bool:
        """Whether the stored trials serve other rows than their own. That lasts until the rows change again."""
        return bool(self.history and self.history.refitted and self.history.is_of(self.whole))

    def allow_other_rows(self) -> None:
        self.is_refit = True
        if self._definitions and not self.history:
            self.history = RowHistory.recover(self.outputs, self.whole, next(iter(self._definitions.values()))["texts"])

    @property
    def whole(self) -> Dataset:
        """The rows as they were read, before any holdout."""
        return self._reader.read(self._splitting_variant(self.listed_variants[0]).numeric)

    def held_out(self, variant: Variant) -> Array:
        """The mask of the rows of train that `holdout` takes."""
        dataset = self._reader.read(self._splitting_variant(variant).numeric)
        share = self.file.data.holdout
        if share and self.is_refit and self.history:
            return self.history.holdout_mask(dataset, share, self.file.seed)
        return holdout_mask(dataset.train, share, self.file.seed) if share else np.zeros(len(dataset.train), bool)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def outputs(self) -> Path:
        return self.options.out / self.name

    @property
    def has_open_budget(self) -> bool:
        """Whether the search itself decides on the number of trials, since the user has named none."""
        is_open = self.file.time_limit or (self.file.blend and self._defaults["stops_early"])
        return bool(is_open) and "trials" not in self._source.file.model_fields_set

    @property
    def listed_variants(self) -> list[Variant]:
        """The variants of the study file, whether or not this command works on them."""
        return [find_variant(name) for name in dict.fromkeys(self.file.variants)]

    @property
    def remedies(self) -> catalogue.Remedies:
        return catalogue.Remedies(self.options.command("delete", self.name, study=False), self.command("refit"))

    def command(self, verb: str, *flags: str) -> str:
        return self.options.command(verb, self.label, *flags)

    def search(self, variant: Variant) -> VariantSearch:
        """Building it checks all the input, so mistakes show before anything is stored."""
        if variant.name not in self._searches:
            file = self.file
            data = self.data(variant)
            targets = variant.tuning_targets(data.task)
            metric = self._metric(variant, targets)
            if metric.needs is Needs.PROBABILITIES and self._defaults["calibrates_on_scored_rows"]:
                metric = metric._replace(calibrates_on_scored_rows=True)
            if not file.blend or variant.name in (self._main_variant.name, *self.options.variants):
                for required in file.require:
                    data.task.fitting.required_subjects(required)  # It refuses a kind of target that has none.
            self.warnings.add(*tuning_warnings(data, targets, metric))
            self.warnings.add(*ignored_keys(file, data, variant, [*self.variants, *self.listed_variants]))
            if file.adapt is True and file.blend and variant.name not in self.options.variants:
                self.warnings.add(
                    '`adapt = true` is for a variant that --variant names. For the blend, use "iterative".'
                )
            with self.warnings.capture():
                encoders = self._encoders if variant.dense_inputs else []
                configured = variant.configure(file.data, data.tuning, self.folder, encoders)
                space = space_of(configured, file.space, [*self.variants, *self.listed_variants])
                configured.index(data.tuning, space)  # It refuses a space that has no features.
                for corpus in data.dataset.splits.values():
                    warn_of_wordless_texts(corpus, configured.stop_words, f"`{variant.name}`")
            cv = CrossValidation(data, targets, metric, space, file.seed)
            search = VariantSearch(self.name, configured, cv, bool(self.sample), self._defaults)
            if (
                self.is_refit
                and (stored := self._definitions.get(variant.name))
                and other_rows(stored, search.definition)
            ):
                search = replace(search, searched_rows=stored)
            self._searches[variant.name] = search
        return self._searches[variant.name]

    @cached_property
    def _encoders(self) -> list[Encoder]:
        """Each with its prompt, and at the revision that the study started with."""
        encoders = []
        keys = self.file.data
        cache = self.options.cache / "embeddings"
        for name in dict.fromkeys(keys.embeddings):
            prompt = keys.embeddings_prompt
            revision = self._defaults.get(f"revision.{name}")
            if prompt is None and self._defaults["prompts_by_family"]:
                prompt = family_prompt(name)
            source = f"{name.partition('@')[0]}@{revision}" if revision else name
            if (folder := self.folder / Path(name).expanduser()).is_dir():
                source = str(folder.resolve())
            encoders.append(Encoder(source, cache, prompt=prompt, inner=self._defaults["reads_inner_layers"]))
            self._defaults[f"revision.{name}"] = encoders[-1].identity.revision
        return encoders

    def search_for_results(self, search: VariantSearch) -> VariantSearch:
        """Beside a test file, the rows of `holdout` stay out of the search, but the model learns from them too."""
        if not self.file.data.holdout or search.cv.data.dataset.test_is_holdout:
            return search
        with warnings.catch_warnings(action="ignore", category=GramtuneWarning):  # The search has raised its own.
            return replace(
                self._without_holdout.search(find_variant(search.variant.name)), searched_rows=search.searched_rows
            )

    @cached_property
    def _without_holdout(self) -> "Study":
        file = self.file.model_copy(update={"data": self.file.data.model_copy(update={"holdout": None})})
        study = Study(self._source._replace(file=file), self._defaults)
        study.history = self.history
        study.is_refit = self.is_refit
        return study

    def rename(self, name: str) -> None:
        self.file = self.file.model_copy(update={"name": name})
        self._searches = {key: replace(search, name=name) for key, search in self._searches.items()}

    def enqueued(self, search: VariantSearch) -> list[Params]:
        return enqueued_for(search, self.file.enqueue, [*self.variants, *self.listed_variants])

    def first_budget(self, search: VariantSearch) -> int:
        """The slots that a search starts with. An open budget starts with the variant's portfolio."""
        if not self.has_open_budget:
            return self.file.trials
        has_portfolio = self.file.sampler == "portfolio" and not self.options.from_study and search.variant.portfolio
        return len(self.enqueued(search)) + (len(search.variant.portfolio) if has_portfolio else _FIRST_DRAWN_SLOTS)

    def inner_searches(self, search: VariantSearch) -> Iterator[VariantSearch]:
        """The same search inside each fold's training part."""
        data = search.cv.data
        splitting = self.data(self._splitting_variant(search.variant))
        if data.on_dev:
            raise InputError(
                '--nested repeats the search inside each fold, and `validation = "dev"` has no folds. '
                "The test score is the unbiased one there."
            )
        for fold in range(data.fold_count):
            inner = data.without_fold(fold, splitting.inner_folds(fold, self.file.seed))
            yield replace(search, name=inner_name(search.name, fold), cv=replace(search.cv, data=inner))

    def main_search(self) -> VariantSearch:
        """The one whose task and metric the blend has: that of the first listed variant that can use the metric."""
        return self.search(self._main_variant)

    @property
    def _main_variant(self) -> Variant:
        listed = self.listed_variants
        return next((variant for variant in listed if self._can_use_metric(variant)), listed[0])

    def data(self, variant: Variant) -> StudyData:
        """The documents, task and folds for a variant. In a blend, all variants get the same holdout and folds."""
        if (task_type := self._task_type(variant)) not in self._data:
            keys = self.file.data
            splitting = self._splitting_variant(variant)
            dataset = self._reader.read(variant.numeric)
            to_split = self._reader.read(splitting.numeric).train
            if list(dataset.train.ids) != list(to_split.ids):
                raise InputError(
                    f"`{variant.name}` and `{splitting.name}` can use different rows, so they cannot be blended. "
                    "Make every target a number."
                )
            if keys.holdout:
                dataset = hold_out(dataset, self.held_out(variant))
            if self.is_refit and self.history:
                with self.warnings.capture():
                    dataset = self.history.without_tuned_test_rows(dataset)
            if keys.outliers == "clip":
                with self.warnings.capture():
                    dataset = with_wild_targets_clipped(dataset)
            task = self._with_metric_labels(task_type.learn(dataset.tuning, keys))
            on_dev = self.file.validation == "dev"
            refits_on_dev = self.file.refit == "all"
            if not dataset.dev and (on_dev or not refits_on_dev):
                key = 'validation = "dev"' if on_dev else 'refit = "train"'
                raise InputError(f"`{key}` needs a dev set. Name one as `dev` under [data], or with `split`.")
            if on_dev:
                folds = dev_as_fold(dataset)
            elif self._task_type(splitting) is task_type:
                folds = assign_folds(dataset.tuning, task.strata(dataset.tuning), self.file.folds, self.file.seed)
            else:
                folds = self.data(splitting).folds
            if keys.holdout and not dataset.test_is_holdout:  # The model learns from all rows, so warn about those.
                with warnings.catch_warnings(action="ignore", category=GramtuneWarning):
                    self._without_holdout.data(variant)
                self.warnings.add(*self._without_holdout.warnings.messages)
            else:
                self.warnings.add(*inspection.dataset_warnings(dataset, keys, task.labels_keep_case, folds))
                for scored in (dataset.dev, dataset.test):
                    if scored and scored.targets:
                        self.warnings.add(*scoring_warnings(task, scored))
            self._data[task_type] = StudyData(dataset, task, folds, refits_on_dev, not splitting.numeric)
            self.warnings.add(*leak_warnings(self._data[task_type]), *shift_warnings(dataset))
        return self._data[task_type]

    def _with_metric_labels(self, task: Task) -> Task:
        """A regressor that is blended with classifiers has no use for them."""
        has_classifier = any(not variant.numeric for variant in (*self.variants, *self.listed_variants))
        if not self.file.metric_labels or (task.numeric and has_classifier):
            return task
        if not isinstance(task, LabelTask):
            raise InputError("`metric_labels` names classes, but the targets are numbers; remove it.")
        return task.with_metric_labels(self.file.metric_labels)

    def _task_type(self, variant: Variant) -> type[Task]:
        keys = self.file.data
        if asked := next((kind for kind in TASKS.values() if kind.is_asked_for(keys)), None):
            if asked.numeric != variant.numeric:
                predicts = "numbers" if variant.numeric else "labels"
                raise InputError(f"`{variant.name}` predicts {predicts}, so it cannot learn a `{asked.name}` target.")
            return asked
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

    def _splitting_variant(self, variant: Variant) -> Variant:
        """The variant that decides the holdout and folds. A blend prefers a classifier, whose splits are stratified."""
        return min(self.listed_variants, key=lambda listed: listed.numeric) if self.file.blend else variant

    def _metric(self, variant: Variant, targets: list[TuningTarget]) -> Metric:
        data = self.data(variant)
        asked = self.file.metric
        default = METRICS[self._defaults[f"metric.{data.task.name}"]]
        usable = _usable_metrics(data.task, targets)
        if callable(function := self.options.metric):
            if self.file.blend and variant.numeric != self.listed_variants[0].numeric:
                return default
            perfect = data.task.scoring.scored_set_function(data.tuning, targets[0])(
                Prediction(data.task.gold(data.tuning))
            )
            return custom_metric(function, perfect, self.options.own_labels)
        if asked is None or asked in usable:
            return METRICS[asked] if asked else default
        if self.file.blend and any(map(self._can_use_metric, self.listed_variants)):
            notice(f"`{variant.name}` cannot be tuned for {asked} on these targets, so it is tuned for {default.name}.")
            return default
        raise InputError(
            f"`metric` cannot be {asked!r} for `{variant.name}` on these targets; "
            f"choose from {quoted(usable, most=20)}."
        )

    def _can_use_metric(self, variant: Variant) -> bool:
        task = self.data(variant).task
        asked = None if callable(self.options.metric) else self.file.metric
        return asked is None or asked in _usable_metrics(task, variant.tuning_targets(task))


def _usable_metrics(task: Task, targets: list[TuningTarget]) -> list[str]:
    return [name for name in METRICS if all(name in task.scoring.tuning_metrics(target) for target in targets)]
