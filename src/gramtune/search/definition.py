"""A variant's search, and what its studies remember of it, so that they never mix trials that cannot be compared."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import METRICS, Needs
from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.studyfile.space import Choice, Parameter, Space, fixed_defaults, space_from_json, space_to_json
from gramtune.variants.base import Variant
from gramtune.variants.compact.evaluator import CompactEvaluator
from gramtune.variants.compact.fitter import CompactFitters
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.linear import LinearVariant
from gramtune.variants.vectors import VectorVariant

FORMAT_VERSION = 1
_Json = Mapping[str, Any]
_DIGESTED = {
    "texts": "the texts",
    "target_values": "the targets' values",
    "selected": "the selected rows",
    "groups": "the groups",
    "fold_assignment": "the rows' folds",
    "metric_function": "the metric function's scores",
    "dense_inputs": "the embeddings, vectors or features",
    "weights": "the weights",
}
ROW_KEYS = (*_DIGESTED, "documents", "folds", "positive", "outliers")
"""What can change with the rows alone."""


@dataclass(frozen=True)
class VariantSearch:
    """One variant under one cross-validation.

    Attributes:
        name: the study's, with which its Optuna studies' names begin.
        fitters: fit compact models, under the study's limits on their n-grams.
        defaults: those that the study was created under.
        searched_rows: in a refit, the stored definition. Its trials were scored on other rows than those of `cv`.
    """

    name: str
    variant: Variant
    cv: CrossValidation
    fitters: CompactFitters
    synthetic: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    searched_rows: _Json | None = None

    @property
    def scores_compact_models(self) -> bool:
        """Whether a trial is scored as the compact model that ships, and not as an exact model."""
        return isinstance(self.variant, LinearVariant) and bool(self.defaults.get("trials_score_shipped_model"))

    def evaluator(self, folder: Path | None = None) -> TrialEvaluator[Any]:
        """What scores the search's trials. It may keep intermediate results in `folder`."""
        if self.scores_compact_models:
            assert isinstance(self.variant, LinearVariant)
            return CompactEvaluator(self.variant, self.cv, folder, self.fitters.of(self.cv))
        return self.variant.evaluator(self.cv, folder)

    @cached_property
    def current_definition(self) -> dict[str, Any]:
        definition = define(self.variant, self.cv)
        if self.scores_compact_models:
            definition |= asdict(self.fitters.limits)
        return definition

    @property
    def definition(self) -> dict[str, Any]:
        """What its Optuna studies must have stored."""
        if not self.searched_rows:
            return self.current_definition
        rows = {key: value for key, value in self.searched_rows.items() if key in ROW_KEYS}
        return without_rows(self.current_definition) | rows

    @property
    def study_names(self) -> dict[TuningTarget, str]:
        prefix = f"{self.name}/{self.variant.name}"
        return {target: f"{prefix}/{target.suffix}" if target.suffix else prefix for target in self.cv.targets}


def inner_name(name: str, fold: int) -> str:
    """The name of the nested search that leaves `fold` out."""
    return f"{name}.nested-{fold}"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_side_inputs(corpus: Corpus) -> str:
    """A digest of the corpus's vectors and side columns."""
    vectors = hashlib.sha256(corpus.vectors.tobytes()).hexdigest() if corpus.vectors is not None else None
    return digest([vectors, {name: column.tolist() for name, column in corpus.features.items()}])


def define(variant: Variant, cv: CrossValidation) -> dict[str, Any]:
    """The study's definition as plain JSON. It depends on the data's content, and not on its file format.

    A new key must be left out at its default value, so that the studies stored without it stay unchanged.
    """
    corpus = cv.corpus
    task = cv.task
    metric = cv.metric
    columns: dict[str, Array] = corpus.targets if task.labels_keep_case else task.gold(corpus)
    definition = {
        "format_version": FORMAT_VERSION,
        "documents": len(corpus),
        "targets": task.targets,
        "texts": digest(corpus.parts.tolist()),
        "target_values": digest([columns[name].tolist() for name in task.targets]),
        "selected": digest(task.sampling_strata(corpus).tolist()),
        "groups": digest(corpus.groups.tolist()),
        "folds": cv.data.fold_count,
        "fold_assignment": digest(cv.data.folds.tolist()),
        "metric": metric.name,
        "seed": cv.seed,
        "space": space_to_json(cv.space),
        **task.definition(),
    }
    if variant.stop_words is not None:
        words = hashlib.sha256("\n".join(variant.stop_words).encode()).hexdigest()[:12]
        definition["stop_words"] = f"{len(variant.stop_words)} words ({words})"
    if variant.dense_inputs:
        definition["dense_inputs"] = digest_of_side_inputs(corpus)
        if variant.dense_inputs.ranges:
            definition["outliers"] = "clip"
        if encoders := variant.dense_inputs.encoders:
            definition["embeddings"] = ", ".join(encoder.identity.digest[:16] for encoder in encoders)
            if prompts := [encoder.prompt for encoder in encoders if encoder.prompt is not None]:
                definition["embeddings_prompt"] = ", ".join(prompts)
    if isinstance(variant, VectorVariant):
        definition |= {"word_vectors": variant.digest, "min_texts": variant.min_texts}
    if corpus.weights is not None:
        definition["weights"] = digest(corpus.weights.tolist())
    if metric.is_of_positive_class:
        definition["positive"] = task.positive_labels
    if cv.data.on_dev or cv.data.forward:
        definition["validation"] = "dev" if cv.data.on_dev else "forward in time"
    if metric.name == "qwk" and any(orders := list(map(task.class_order, task.targets))):
        definition["order"] = orders
    if task.metric_labels:
        definition["metric_labels"] = task.metric_labels
    if corpus.preprocessing.normalize:
        definition["normalize"] = "standard"
    if corpus.preprocessing.collapse_whitespace:
        definition["whitespace"] = "collapse"
    if metric.needs is Needs.PROBABILITIES and not metric.calibrates_on_scored_rows:
        definition["calibration"] = "on the fold's other half"
    if metric.name not in METRICS:
        definition |= {"direction": metric.direction, "metric_function": metric.fingerprint}
    return definition


def fingerprint(definition: _Json) -> str:
    """A digest of the tuning rows alone."""
    return digest([definition[key] for key in ("texts", "target_values", "selected")])


def problem_digest(study_name: str, definition: _Json) -> str:
    """Equal for two studies whose trials can be compared, whatever their spaces. It covers the variant and target."""
    _, _, variant_and_target = study_name.partition("/")
    return digest([variant_and_target, {key: value for key, value in definition.items() if key != "space"}])


def differences(stored: _Json, current: _Json, parameters: Mapping[str, Parameter]) -> list[str]:
    """The changes in words, without those that merely follow from another."""
    changes = list(_differences(stored, current, parameters))
    if stored.get("seed") != current["seed"]:  # The seed draws the holdout, so it changes the tuning rows too.
        changes = [(key, change) for key, change in changes if key not in (*_DIGESTED, "documents")]
    if stored.get("validation") != current.get("validation"):
        changes = [(key, change) for key, change in changes if key not in ROW_KEYS]
    if any(key in ("documents", "texts") for key, _ in changes):  # Other rows have other groups, labels and so on.
        sizes = stored["documents"], current["documents"]
        rows = "the training rows were {:,} and are now {:,}".format(*sizes)
        changes = [(key, change) for key, change in changes if key not in ROW_KEYS]
        changes.insert(0, ("texts", rows if sizes[0] != sizes[1] else "the texts differ"))
    # Nearly any other change moves the folds too.
    return [change for key, change in changes if key != "fold_assignment" or len(changes) == 1]


def without_rows(definition: _Json) -> dict[str, Any]:
    return {key: value for key, value in definition.items() if key not in ROW_KEYS}


def other_rows(stored: _Json, current: _Json) -> bool:
    return any(stored.get(key) != current.get(key) for key in ROW_KEYS)


def _differences(stored: _Json, current: _Json, parameters: Mapping[str, Parameter]) -> Iterator[tuple[str, str]]:
    for key in {**current, **stored}:
        before = stored.get(key)
        now = current.get(key)
        if key == "space":
            defaults: Space = {name: Choice((value,)) for name, value in fixed_defaults(parameters).items()}
            old = defaults | space_from_json(before or {})
            new = defaults | space_from_json(now or {})
            for name in old | new:
                if old.get(name) != new.get(name):
                    yield key, f"`space.{name}` was {old.get(name)} and is now {new.get(name)}"
        elif before != now and key in _DIGESTED:
            yield key, f"{_DIGESTED[key]} differ"
        elif before != now:
            shown = ["not set" if value is None else value for value in (before, now)]
            yield key, f"`{key}` was {shown[0]} and is now {shown[1]}"
