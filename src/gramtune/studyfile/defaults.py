"""The values of the keys that a study file leaves out. A study keeps the defaults that it was created under.

A study stores every default that its release knows. So a key or switch that is added later is missing from the stored
defaults, and the tables of the releases below supply the value that gives the old behaviour.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from gramtune.studyfile.schema import Data, StudyFile

_Keys = TypeVar("_Keys", bound=BaseModel)
Defaults = Mapping[str, Any]
"""JSON values by key, such as `folds`, `data.whitespace`, `metric.<kind of target>`, or the name of a switch."""

SWITCHES: Defaults = {
    "calibrates_on_scored_rows": False,  # A metric of probabilities calibrates on the very rows that it scores.
    "stops_early": True,  # A blend with no `trials` searches only while its score improves.
    "prompts_by_family": True,  # An encoder gets the prompt that its family was trained with.
    "reads_inner_layers": True,  # An embedding also has the encoder's inner layers.
    "scales_weights": True,  # The rows' weights are scaled to a mean of 1.
    "divides_by_weighted_rows": True,  # Neither a fold nor the holdout consists of rows with a weight of 0.
    "rarer_class_is_positive": True,  # Of two classes that do not say which is positive, the rarer class is.
    "trials_score_shipped_model": True,  # A blend's trials use its model's n-grams, and may skip some folds.
    "fits_own_variants_on_labels": True,  # A registered estimator gets the labels, and not their codes.
    "reads_categorical_types": True,  # A side column of numbers is categorical if its table says so.
    "finds_near_copies": True,  # Near copies, oversampled classes and the rows of one group count for less.
    "avoids_repeated_trials": True,  # The sampler "portfolio" tries no setting twice, and ends when it has tried all.
}
"""What a new study does where releases differ, and no key of the study file decides."""

OF_RELEASE_0_2: Defaults = {
    "data.normalize": "none",
    "scales_weights": False,
    "divides_by_weighted_rows": False,
    "rarer_class_is_positive": False,
    "trials_score_shipped_model": False,
    "fits_own_variants_on_labels": False,
    "reads_categorical_types": False,
    "finds_near_copies": False,
    "avoids_repeated_trials": False,
}
"""The values for a study of release 0.2, for all that was added since."""

OF_RELEASE_0_1: Defaults = {
    **OF_RELEASE_0_2,
    "data.whitespace": "keep",
    "data.duplicates": "keep",
    "data.outliers": "keep",
    "data.decode_labels": False,
    "data.stop_words": "english",
    "metric.regression": "spearman",
    "sampler": "random",
    "calibrates_on_scored_rows": True,
    "stops_early": False,
    "prompts_by_family": False,
    "reads_inner_layers": False,
}
"""The values for a study of release 0.1, which stored no defaults, wherever they differ from today's."""


def current_defaults() -> Defaults:
    """The defaults of a new study, apart from its metric's."""
    return {**_schema_defaults(StudyFile, ""), **_schema_defaults(Data, "data."), **SWITCHES}


def completed(stored: Defaults) -> Defaults:
    """A study's stored defaults, with the old value of everything that was added after its release."""
    return {**OF_RELEASE_0_2, **stored}


def with_defaults(file: StudyFile, defaults: Defaults) -> StudyFile:
    """The study file with `defaults` in place of the schema's, for the keys that it leaves out."""
    data = _filled(file.data, "data.", defaults)
    return _filled(file, "", defaults).model_copy(update={"data": data})


def _schema_defaults(table: type[BaseModel], prefix: str) -> dict[str, Any]:
    """Defaults that are lists, tables or None only stand for "not given", and are left out."""
    fields = table.model_fields.items()
    return {prefix + key: field.default for key, field in fields if isinstance(field.default, str | int | float)}


def _filled(keys: _Keys, prefix: str, defaults: Defaults) -> _Keys:
    changes = {}
    for key, value in keys:
        default = defaults.get(prefix + key, value)
        if key not in keys.model_fields_set and default != value:
            changes[key] = default
    return keys.model_copy(update=changes)
