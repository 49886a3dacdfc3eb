"""The JSON form of the records in a model file."""

from dataclasses import dataclass

import numpy as np

from gramtune.model.file.container import Json
from gramtune.runtime.decisions import RULES, DecisionRule
from gramtune.studyfile.schema import Data, Format

# These are keys of a study file's [data], and so they are public and never renamed.
_COLUMN_KEYS = {
    "text", "targets", "id", "document", "group", "selected", "whitespace", "vectors", "features", "multilabel",
    "label_separator", "weight", "where", "decode_labels", "outliers",
}  # fmt: skip


@dataclass(frozen=True)
class ModelInfo:
    """Where a model came from. The fields are the keys of `about`.

    Attributes:
        name: the study's.
        columns: the `[data]` keys that say how to read documents for it.
        layout: the format of the shared task's folders that it was trained on, or `text` for line files.
        gramtune: the version that fitted it.
        sketch: tells whether a table is largely made of its training texts. Older files have none.
    """

    name: str
    metric: str
    synthetic: bool
    columns: Data
    layout: Format | None
    gramtune: str
    sketch: str = ""

    def to_json(self) -> Json:
        return vars(self) | {"columns": self.columns.model_dump(include=_COLUMN_KEYS)}

    @classmethod
    def from_json(cls, stored: Json) -> "ModelInfo":
        columns: Json = {"decode_labels": False} | stored["columns"]  # Files without it have the labels as written.
        fields: Json = stored | {"columns": Data(**columns)}
        return cls(**fields)


def rule_to_json(rule: DecisionRule) -> Json:
    kind = next(name for name, rule_type in RULES.items() if isinstance(rule, rule_type))
    return {"type": kind} | {key: np.asarray(value).tolist() for key, value in rule._asdict().items()}


def rule_from_json(stored: Json) -> DecisionRule:
    rule_type = RULES[stored["type"]]
    fields = (stored[key] if key.startswith("target") else np.array(stored[key]) for key in rule_type._fields)
    return rule_type._make(fields)
