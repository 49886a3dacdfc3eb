"""The JSON form of each record in a model file.

Every field is named here, in both directions, so that renaming something in the code cannot change the format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramtune.ngrams.config import Orders, Stream
from gramtune.studyfile.schema import Data, Format
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.regression import Regression

Json = dict[str, Any]

_STREAMS = {
    "characters": Stream.CHARACTERS,
    "lower_characters": Stream.LOWER_CHARACTERS,
    "words": Stream.WORDS,
    "lower_words": Stream.LOWER_WORDS,
    "tokens": Stream.TOKENS,
    "lower_tokens": Stream.LOWER_TOKENS,
}
# These are keys of a study file's [data], and so they are public and never renamed.
_COLUMN_KEYS = {
    "text", "targets", "id", "document", "group", "selected", "whitespace", "vectors", "features", "multilabel",
    "label_separator",
}  # fmt: skip


@dataclass(frozen=True)
class ModelInfo:
    """Where a model came from.

    Attributes:
        columns: the `[data]` keys that say how to read documents for it.
        layout: the format of the shared task's folders that it was trained on, or `text` for line files.
    """

    study: str
    metric: str
    synthetic: bool
    columns: Data
    layout: Format | None
    gramtune_version: str


def info_to_json(info: ModelInfo) -> Json:
    return {
        "name": info.study,
        "metric": info.metric,
        "synthetic": info.synthetic,
        "columns": info.columns.model_dump(include=_COLUMN_KEYS),
        "layout": info.layout,
        "gramtune": info.gramtune_version,
    }


def info_from_json(stored: Json) -> ModelInfo:
    columns = Data(**stored["columns"])
    return ModelInfo(
        stored["name"], stored["metric"], stored["synthetic"], columns, stored["layout"], stored["gramtune"]
    )


def task_to_json(task: Task) -> Json:
    return _task_fields(task) | ({"metric_labels": task.metric_labels} if task.metric_labels else {})


def task_from_json(stored: Json) -> Task:
    return replace(_task_of(stored), metric_labels=stored.get("metric_labels", []))


def _task_fields(task: Task) -> Json:
    if isinstance(task, Regression):
        scaling = {"standardized": task.standardized, "means": task.means, "deviations": task.deviations}
        return {"type": "regression", "targets": task.targets, "summed": task.summed, "scales": task.scales} | scaling
    if isinstance(task, MultiLabel):
        labels = {"labels": task.labels, "separator": task.separator, "from_columns": task.from_columns}
        return {"type": "multilabel", "targets": task.targets} | labels
    assert isinstance(task, Classification)
    stored = {"type": "classification", "targets": task.targets, "classes": task.classes, "positives": task.positives}
    if isinstance(task, Detection):
        return stored | {"type": "detection", "selected_share": task.selected_share}
    return stored


def _task_of(stored: Json) -> Task:
    match stored["type"]:
        case "regression":
            scaling = (stored["standardized"], stored["means"], stored["deviations"])
            return Regression(stored["targets"], stored["summed"], *scaling, stored["scales"])
        case "multilabel":
            return MultiLabel(stored["targets"], stored["labels"], stored["separator"], stored["from_columns"])
        case "classification":
            return Classification(stored["targets"], stored["classes"], stored["positives"])
        case "detection":
            return Detection(stored["targets"], stored["classes"], stored["positives"], stored["selected_share"])
    raise ValueError("unknown task")


def rule_to_json(rule: DecisionRule) -> Json:
    if isinstance(rule, ClassOffsets):
        arrays = {"combinations": rule.combinations.tolist(), "offsets": rule.offsets.tolist()}
        return {"type": "offsets", "targets": list(rule.targets)} | arrays
    if isinstance(rule, LabelThresholds):
        return {"type": "thresholds", "target": rule.target, "thresholds": rule.thresholds.tolist()}
    return {"type": "cuts", "target": rule.target, "cuts": rule.cuts.tolist(), "values": rule.values.tolist()}


def rule_from_json(stored: Json) -> DecisionRule:
    match stored["type"]:
        case "offsets":
            return ClassOffsets(tuple(stored["targets"]), np.array(stored["combinations"]), np.array(stored["offsets"]))
        case "thresholds":
            return LabelThresholds(stored["target"], np.array(stored["thresholds"]))
        case "cuts":
            return CutPoints(stored["target"], np.array(stored["cuts"]), np.array(stored["values"]))
    raise ValueError("unknown decision rule")


def orders_to_json(orders: Orders) -> Json:
    return {name: orders[stream] for name, stream in _STREAMS.items() if stream in orders}


def orders_from_json(stored: Mapping[str, int]) -> Orders:
    return dict(sorted((_STREAMS[name], order) for name, order in stored.items()))
