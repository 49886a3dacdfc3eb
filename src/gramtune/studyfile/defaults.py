"""The values of the keys that a study file leaves out. A study keeps to those that held when it was created."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from gramtune.studyfile.schema import Data, StudyFile

_Keys = TypeVar("_Keys", bound=BaseModel)
Defaults = Mapping[str, Any]
"""JSON values by key, such as `folds`, `data.whitespace`, and `metric.<kind of target>`."""

OF_RELEASE_0_1: Defaults = {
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
"""Where they differ from today's. Its studies did not store any."""


def schema_defaults() -> Defaults:
    switches = {key: not value for key, value in OF_RELEASE_0_1.items() if isinstance(value, bool)}
    return _of(StudyFile, "") | _of(Data, "data.") | switches


def with_defaults(file: StudyFile, defaults: Defaults) -> StudyFile:
    return _filled(file, "", defaults).model_copy(update={"data": _filled(file.data, "data.", defaults)})


def _of(table: type[BaseModel], prefix: str) -> dict[str, Any]:
    """Lists, tables and None only stand for "not given"."""
    fields = table.model_fields.items()
    return {prefix + key: field.default for key, field in fields if isinstance(field.default, str | int | float)}


def _filled(keys: _Keys, prefix: str, defaults: Defaults) -> _Keys:
    left_out = {key: value for key, value in keys if key not in keys.model_fields_set}
    wanted = {key: defaults.get(prefix + key, value) for key, value in left_out.items()}
    return keys.model_copy(update={key: value for key, value in wanted.items() if value != left_out[key]})
