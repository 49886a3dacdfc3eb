"""A variant's search on its data: the metric, the encoders, the space and the cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from gramtune.console import notice
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.files import family_prompt
from gramtune.metrics.custom import custom_metric
from gramtune.metrics.registry import METRICS, Metric, Needs
from gramtune.plan.division import Divider
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.search.definition import VariantSearch
from gramtune.tasks.base import Task
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import Variant
from gramtune.variants.compact.fitter import CompactFitters
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.estimator import EstimatorVariant
from gramtune.variants.ngrams import NgramVariant
from gramtune.variants.registry import space_of
from gramtune.variants.vectors import VectorVariant
from gramtune.wordvectors.table import VectorTable


class SearchBuilder:
    """Builds the searches of one plan, which share their encoders, word vectors and their counts of n-grams."""

    def __init__(self, settings: Settings, divider: Divider) -> None:
        self._settings = settings
        self._divider = divider
        limits = NgramLimits(settings.file.max_ngrams, settings.file.min_texts)
        self._fitters = CompactFitters(limits, settings.options.cache / "out-of-fold")

    def build(self, variant: Variant, data: StudyData) -> VariantSearch:
        """Raises an `InputError` if the variant, its space or the metric does not suit the data."""
        settings = self._settings
        file = settings.file
        targets = variant.tuning_targets(data.task)
        metric = self._metric(variant, data, targets)
        if metric.needs is Needs.PROBABILITIES and settings.defaults["calibrates_on_scored_rows"]:
            metric = metric._replace(calibrates_on_scored_rows=True)

        encoders = self._encoders if variant.dense_inputs else {}
        defaults = dict(settings.defaults)
        for name, encoder in encoders.items():
            defaults[f"revision.{name}"] = encoder.identity.revision
        if isinstance(variant, VectorVariant):
            if not file.data.word_vectors:
                raise InputError(f"`{variant.name}` needs `word_vectors` under [data]; name a pretrained model there.")
            variant = variant.with_table(self._word_vectors, file.min_texts)
            defaults[f"revision.{file.data.word_vectors}"] = self._word_vectors.revision
        tuning = data.tuning
        if tuning.categorical and not defaults["reads_categorical_types"]:
            tuning = replace(tuning, categorical=frozenset())
        configured = variant.configure(file.data, tuning, settings.folder, list(encoders.values()))
        if isinstance(configured, EstimatorVariant) and defaults["fits_own_variants_on_labels"]:
            configured = configured.fitted_on_labels(settings.options.own_labels or {})
        entries = file.space
        if isinstance(configured, NgramVariant) and file.data.normalize == "standard":
            entries = {"lowercase": "all", **entries}  # The papers' range would leave a text in capitals unknown.
        space = space_of(configured, entries, settings.named_variants)
        configured.index(data.tuning, space)  # It refuses a space that has no features.

        cv = CrossValidation(data, targets, metric, space, file.seed)
        return VariantSearch(settings.name, configured, cv, self._fitters, bool(settings.sample), defaults)

    def main_variant(self) -> Variant:
        """The variant that gives a blend its task and metric: the first listed one that can use the study's metric."""
        listed = self._settings.listed_variants
        return next(filter(self._can_use_metric, listed), listed[0])

    def tell_of_other_metric(self, search: VariantSearch) -> None:
        """Tell the user if a variant of a blend is not tuned for the metric that the study names."""
        if not self._can_use_metric(search.variant):
            notice(
                f"`{search.variant.name}` cannot be tuned for {self._settings.file.metric} on these targets, "
                f"so it is tuned for {search.cv.metric.name}."
            )

    def _metric(self, variant: Variant, data: StudyData, targets: Sequence[TuningTarget]) -> Metric:
        settings = self._settings
        file = settings.file
        default = METRICS[settings.defaults[f"metric.{data.task.name}"]]
        function = settings.options.metric
        if callable(function):
            if file.blend and variant.numeric != settings.listed_variants[0].numeric:
                return default
            scored_set_of = data.task.scoring.scored_set_function(data.tuning, targets[0])
            perfect = scored_set_of(Prediction(data.task.gold(data.tuning)))
            return custom_metric(function, perfect, settings.options.own_labels)
        if file.metric is None:
            return default
        usable = _usable_metrics(data.task, targets)
        if file.metric in usable:
            return METRICS[file.metric]
        if file.blend and any(map(self._can_use_metric, settings.listed_variants)):
            return default
        raise InputError(
            f"`metric` cannot be {file.metric!r} for `{variant.name}` on these targets; "
            f"choose from {quoted(usable, most=20)}."
        )

    def _can_use_metric(self, variant: Variant) -> bool:
        asked = self._settings.file.metric
        if asked is None or callable(self._settings.options.metric):
            return True
        task = self._divider.search_data(variant).task
        return asked in _usable_metrics(task, variant.tuning_targets(task))

    @cached_property
    def _encoders(self) -> dict[str, Encoder]:
        return {name: _encoder(self._settings, name) for name in self._settings.file.data.embeddings}

    @cached_property
    def _word_vectors(self) -> VectorTable:
        return VectorTable(_source(self._settings, self._settings.file.data.word_vectors or ""))


def _usable_metrics(task: Task, targets: Sequence[TuningTarget]) -> list[str]:
    return [name for name in METRICS if all(name in task.scoring.tuning_metrics(target) for target in targets)]


def _encoder(settings: Settings, name: str) -> Encoder:
    """The encoder that the study file calls `name`, with its prompt."""
    prompt = settings.file.data.embeddings_prompt
    if prompt is None and settings.defaults["prompts_by_family"]:
        prompt = family_prompt(name)
    cache = settings.options.cache / "embeddings"
    return Encoder(_source(settings, name), cache, prompt=prompt, inner=settings.defaults["reads_inner_layers"])


def _source(settings: Settings, name: str) -> str:
    """A pretrained model's folder, or its name on the hub with the revision that the study started with."""
    folder = settings.folder / Path(name).expanduser()
    revision = settings.defaults.get(f"revision.{name}")
    if folder.is_dir():
        return str(folder.resolve())
    if revision:
        return f"{name.partition('@')[0]}@{revision}"
    return name
