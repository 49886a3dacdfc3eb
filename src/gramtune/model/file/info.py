"""What a model file says about where the model came from."""

from dataclasses import dataclass, field

from gramtune.runtime.file.container import Json
from gramtune.studyfile.schema import Data, Format

# These are keys of a study file's [data], and so they are public and never renamed.
_COLUMN_KEYS = {
    "text", "targets", "id", "document", "group", "selected", "whitespace", "vectors", "features", "multilabel",
    "label_separator", "weight", "where", "decode_labels", "outliers", "normalize", "missing",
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
        date: the day of the fit in UTC, as 2024-12-31. Older files have none.
        scores: the test scores with their intervals, as in summary.json. Without a labelled test set there are none.
    """

    name: str
    metric: str
    synthetic: bool
    columns: Data
    layout: Format | None
    gramtune: str
    sketch: str = ""
    date: str | None = None
    scores: Json = field(default_factory=dict)

    def to_json(self) -> Json:
        return vars(self) | {"columns": self.columns.model_dump(include=_COLUMN_KEYS)}

    @classmethod
    def from_json(cls, stored: Json) -> "ModelInfo":
        fields: Json = stored | {"columns": Data(**stored["columns"])}
        return cls(**fields)
