"""The keys of a study file and their types."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from gramtune.runtime.texts import Preprocessing

Format = Literal[
    "csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx", "text", "fasttext", "class-files",
    "germeval2020-task1", "germeval2020-task2",
]  # fmt: skip
SamplerName = Literal["portfolio", "random", "qmc", "tpe"]
_Name = Annotated[str, Field(pattern=r"\S")]
_Names = Annotated[list[_Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_Share = Annotated[float, Field(gt=0, lt=1)]


def _as_label(value: Any) -> Any:
    """TOML's whole numbers and truth values as the labels that a table has for them."""
    return str(value).lower() if isinstance(value, int) else value


def _as_labels(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [str(entry) if isinstance(entry, float) else _as_label(entry) for entry in value]


def _as_conditions(value: Any) -> Any:
    """A list of labels for each column. TOML makes nested tables of a dotted name that has no quotes."""
    if not isinstance(value, dict):
        return value
    conditions: dict[str, Any] = {}
    for name, entry in value.items():
        if isinstance(entry, dict):
            conditions |= {f"{name}.{inner}": labels for inner, labels in _as_conditions(entry).items()}
        else:
            conditions[name] = _as_labels(entry if isinstance(entry, list) else [entry])
    return conditions


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ReadOptions(_Keys):
    """How to read a file."""

    format: Format | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    quoting: bool | None = None
    columns: list[str] | None = None
    skip_rows: int = Field(default=0, ge=0)
    decimal: Literal[".", ","] | None = None
    sheet: str | int | None = None
    missing: Literal["error", "drop", "drop-empty"] = "error"
    where: Annotated[dict[_Name, Annotated[list[str], Field(min_length=1)]], BeforeValidator(_as_conditions)] = {}
    decode_labels: bool = True

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str) -> str:
        separator = "\t" if separator in ("\\t", "tab") else separator
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError('must be one character, such as "," or "\\t"')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError('is not an encoding; try "utf-8", "cp1252" or "utf-16"') from None
        return encoding

    def with_defaults(self, defaults: "ReadOptions") -> "ReadOptions":
        """These keys where they were given, and those of `defaults` elsewhere."""
        keys = set(ReadOptions.model_fields)
        inherited = defaults.model_dump(include=keys, exclude_unset=True)
        own = self.model_dump(include=keys, exclude_unset=True)
        return ReadOptions(**(inherited | own))


class DataFile(ReadOptions):
    """A file, or a glob, with reading keys of its own. `text` in place of `path` names a file of one text a line."""

    path: str
    text: str | None = None
    labels: str | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.text not in (None, self.path) or (self.labels and not self.text):
            raise ValueError("takes either `path`, or `text` with `labels`")
        if self.text and (self.format or self.columns or self.separator):
            raise ValueError("has one value a line, so it takes no `format`, `columns` or `separator`")
        return self


def _as_sources(value: Any) -> Any:
    """A split's value, which may be a path, a table or a list of either, as one table of keys for each path."""
    entries = value if isinstance(value, list) else [value]
    sources: list[Any] = []
    for entry in entries:
        keys = entry if isinstance(entry, dict) else {"path": entry}
        paths = keys.get("path", keys.get("text"))
        if paths is None:
            sources.append(keys)
        elif isinstance(paths, list):
            sources += [keys | {"path": path} for path in paths]
        else:
            sources.append(keys | {"path": paths})
    return sources


_DataFiles = Annotated[list[DataFile], BeforeValidator(_as_sources)]


class Data(ReadOptions):
    """The `[data]` table."""

    train: _DataFiles = []
    dev: _DataFiles = []
    test: _DataFiles = []
    unlabelled: _DataFiles = []
    split: str | None = None
    holdout: _Share | None = None
    text: _Names = Field(min_length=1)
    normalize: Literal["standard", "none"] = "standard"
    whitespace: Literal["keep", "collapse"] = "collapse"
    duplicates: Literal["group", "keep"] = "group"
    outliers: Literal["clip", "keep"] = "clip"
    word_vectors: _Name | None = None
    embeddings: _Names = []
    embeddings_prompt: str | None = None
    vectors: str | None = None
    features: _Names = []
    targets: _Names = Field(min_length=1)
    multilabel: bool = False
    label_separator: str = Field(default=",", min_length=1)
    combine: Literal["sum", "none"] | None = None
    standardize: bool = False
    id: str | None = None
    document: str | None = None
    group: _Names = []
    fold: str | None = None
    date: str | None = None
    weight: str | None = None
    audit: _Names = []
    order: Annotated[list[str], BeforeValidator(_as_labels)] = []
    positive: Annotated[str | None, BeforeValidator(_as_label)] = None
    selected: str | None = None
    selected_share: _Share | None = None
    stop_words: str = "none"

    @model_validator(mode="before")
    @classmethod
    def _name_the_line_files_columns(cls, keys: Any) -> Any:
        """Files of one value a line have no header, so their columns get default names."""
        if isinstance(keys, dict) and any("text" in source for source in _as_sources(keys.get("train", []))):
            return {"text": "text", "targets": "label"} | keys
        return keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [column_key(name) for name in (*self.input_columns, *self.targets)]
        if len(set(names)) < len(names):
            raise ValueError("names a column twice among `text`, `vectors`, `features` and `targets`; name each once")
        if self.embeddings and self.vectors:
            raise ValueError("has both `embeddings` and `vectors`; keep one")
        if self.embeddings_prompt is not None and not self.embeddings:
            raise ValueError(
                "has `embeddings_prompt`, but no encoder to give it to; name one as `embeddings`, or remove the prompt"
            )
        if self.multilabel and (self.combine or self.selected):
            raise ValueError("has `multilabel`, which cannot be used with `combine` or `selected`; remove those")
        if self.order and (self.multilabel or len(set(self.order)) < len(self.order)):
            raise ValueError(
                "has an `order` that names a class twice, or that is set together with `multilabel`; correct or "
                "remove it"
            )
        if self.date and self.fold:
            raise ValueError("has both `date` and `fold`, and each decides the folds; keep one")
        if self.weight and column_key(self.weight) in map(column_key, [*self.text, *self.targets]):
            raise ValueError("has a text or a target as its `weight`; name a column of numbers of its own")
        if self.split and self.holdout:
            raise ValueError("has both `split` and `holdout`; keep one")
        return self

    @property
    def input_columns(self) -> list[str]:
        """The columns that a model reads."""
        vectors = [self.vectors] if self.vectors else []
        return [*self.text, *vectors, *self.features]

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.of(vars(self))

    @property
    def has_pairs(self) -> bool:
        return len(self.text) == 2 and not self.document

    @property
    def has_dense_inputs(self) -> bool:
        return bool(self.embeddings or self.vectors or self.features)

    @property
    def multilabel_target(self) -> str:
        """What the sets of labels are called in the outputs."""
        return self.targets[0] if len(self.targets) == 1 else "labels"


class StudyFile(_Keys):
    name: str
    variants: _Names = Field(min_length=1)
    trials: int = Field(default=100, ge=1, le=1_000_000)
    time_limit: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    folds: int = Field(default=5, ge=2)
    validation: Literal["folds", "dev"] = "folds"
    refit: Literal["all", "train"] = "all"
    seed: int = Field(default=0, ge=0, lt=2**32)
    ensemble: int = Field(default=10, ge=1)
    metric: str | None = None
    metric_labels: Annotated[list[str], BeforeValidator(_as_labels)] = []
    adapt: bool | Literal["iterative"] = False
    distil: bool = False
    require: dict[Literal["recall", "precision"], _Share] = Field(default={}, max_length=1)
    blend: bool = False
    min_texts: int = Field(default=3, ge=1)
    max_ngrams: int | None = Field(default=None, ge=1)
    quote_texts: bool = True
    sampler: SamplerName = "portfolio"
    race: bool = False
    data: Data
    space: dict[str, Any] = {}
    enqueue: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _suits_the_validation(self) -> Self:
        if self.validation == "dev" and ("folds" in self.model_fields_set or self.data.fold):
            raise ValueError('`validation = "dev"` scores a trial on `dev` alone, so remove `folds` and `fold`')
        if self.validation == "dev" and self.race:
            raise ValueError(
                'With `validation = "dev"` a trial is a single fit, which `race` cannot stop early; remove one of the '
                "two"
            )
        return self

    @model_validator(mode="after")
    def _can_distil(self) -> Self:
        if not self.distil:
            return self
        if not self.data.embeddings:
            raise ValueError(
                "`distil` learns from a blend with an encoder, so name an encoder as `embeddings` under [data]"
            )
        if not self.data.unlabelled:
            raise ValueError(
                "`distil` needs texts for the encoder's blend to label, so name a file as `unlabelled` under [data]"
            )
        if not self.blend:
            raise ValueError("`distil` learns from the blend, so set `blend = true` at the top of the study file")
        if self.adapt:
            raise ValueError("`distil` and `adapt` are two ways to learn from the unlabelled texts; keep one")
        if self.data.selected:
            raise ValueError(
                "`distil` cannot be used with `selected`, since the unlabelled texts cannot be weighted by it; remove "
                "one"
            )
        return self

    @field_validator("name")
    @classmethod
    def _fit_for_a_folder(cls, name: str) -> str:
        if not 0 < len(name.encode()) <= 200 or name[0] == "." or set(name) & set("/\\") or not name.isprintable():
            raise ValueError(
                "is also a folder's name, so it needs 1 to 200 printable bytes, no slash and no dot at its start"
            )
        return name


def column_key(name: str) -> str:
    """A column's name with its case and spacing normalised, for comparing names."""
    return " ".join(name.casefold().split())
