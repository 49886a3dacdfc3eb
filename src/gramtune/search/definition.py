"""What a study remembers of its data and cross-validation, so that it never mixes trials that cannot be compared."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import METRICS, Direction
from gramtune.studyfile.space import Choice, Parameter, Space, fixed_defaults, space_from_json, space_to_json
from gramtune.variants.base import Variant
from gramtune.variants.cross_validation import CrossValidation

FORMAT_VERSION = 1
_DIGESTED = {
    "texts": "the texts",
    "target_values": "the targets' values",
    "selected": "the selected rows",
    "groups": "the groups",
    "fold_assignment": "the rows' folds",
    "metric_function": "the metric function's scores",
    "dense_inputs": "the embeddings, vectors or features",
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_side_inputs(corpus: Corpus) -> str:
    """A digest of the corpus's vectors and side columns."""
    vectors = hashlib.sha256(corpus.extras["vectors"].tobytes()).hexdigest() if "vectors" in corpus.extras else None
    return digest([vectors, {name: column.tolist() for name, column in corpus.features.items()}])


def define(variant: Variant, cv: CrossValidation) -> dict[str, Any]:
    """The study's definition as plain JSON. It depends on the data's content, and not on its file format.

    A new key must be left out at its default value, so that the studies stored without it stay unchanged.
    """
    corpus, task, metric = cv.corpus, cv.task, cv.metric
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
        if variant.dense_inputs.encoder:
            definition["embeddings"] = variant.dense_inputs.encoder.identity.digest[:16]
    if cv.data.on_dev:
        definition["validation"] = "dev"
    if task.metric_labels:
        definition["metric_labels"] = task.metric_labels
    if corpus.collapse_whitespace:
        definition["whitespace"] = "collapse"
    if metric.name not in METRICS:
        definition |= {"direction": metric.direction, "metric_function": metric.fingerprint}
    return definition


def direction_of(definition: Mapping[str, Any]) -> Direction:
    direction: Direction = definition.get("direction") or METRICS[definition["metric"]].direction
    return direction


def fingerprint(definition: Mapping[str, Any]) -> str:
    """A digest of the tuning rows alone."""
    return digest([definition[key] for key in ("texts", "target_values", "selected")])


def problem_digest(study_name: str, definition: Mapping[str, Any]) -> str:
    """Equal for two studies whose trials can be compared, whatever their spaces. It covers the variant and target."""
    _, _, variant_and_target = study_name.partition("/")
    return digest([variant_and_target, {key: value for key, value in definition.items() if key != "space"}])


def differences(
    stored: Mapping[str, Any], current: Mapping[str, Any], parameters: Mapping[str, Parameter]
) -> list[str]:
    """The changes in words, without those that merely follow from another."""
    changes = list(_differences(stored, current, parameters))
    if stored.get("seed") != current["seed"]:  # The seed draws the holdout, so it changes the tuning rows too.
        changes = [(key, change) for key, change in changes if key not in (*_DIGESTED, "documents")]
    if stored.get("validation") != current.get("validation"):
        changes = [(key, change) for key, change in changes if key != "folds"]
    # Nearly any other change moves the folds too.
    return [change for key, change in changes if key != "fold_assignment" or len(changes) == 1]


def _differences(
    stored: Mapping[str, Any], current: Mapping[str, Any], parameters: Mapping[str, Parameter]
) -> Iterator[tuple[str, str]]:
    for key in {**current, **stored}:
        before, now = stored.get(key), current.get(key)
        if key == "space":
            defaults: Space = {name: Choice((value,)) for name, value in fixed_defaults(parameters).items()}
            old, new = (defaults | space_from_json(space or {}) for space in (before, now))
            for name in old | new:
                if old.get(name) != new.get(name):
                    yield key, f"`space.{name}` was {old.get(name)} and is now {new.get(name)}"
        elif before != now and key in _DIGESTED:
            yield key, f"{_DIGESTED[key]} differ"
        elif before != now:
            shown = ["not set" if value is None else value for value in (before, now)]
            yield key, f"`{key}` was {shown[0]} and is now {shown[1]}"
