"""Dense inputs: sentence vectors and side columns, as the rows of one matrix."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cleaning import usual_range
from gramtune.data.corpus import Corpus
from gramtune.encoders.encoder import Encoder, EncoderIdentity
from gramtune.errors import InputError, quoted, warn
from gramtune.ngrams.tfidf import inverse_norms
from gramtune.studyfile.schema import Data

MOST_CATEGORIES = 256
_FEWEST_NUMBERS, _MOST_ODD_SHARE = 20, 0.2
_AMOUNT = re.compile(r"(-?)[$€£¥₹]?\s?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|-?[\d.]+,\d\d?)\s?[$€£¥₹%]?")
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "?", "."})


class RawInputs(NamedTuple):
    """(documents, dimension) `vectors`, and (documents, columns) side `columns` with NaN for a missing number."""

    vectors: Array
    columns: Array

    def take(self, rows: Array) -> "RawInputs":
        return RawInputs(self.vectors[rows], self.columns[rows])


class Scaling(NamedTuple):
    """The means and scales of a training set. `column_scales` are 0 for columns that are constant in it."""

    vector_mean: Array
    column_means: Array
    column_scales: Array

    @classmethod
    def fit(cls, raw: RawInputs) -> "Scaling":
        known = ~np.isnan(raw.columns)
        means = np.where(known, raw.columns, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        deviations = np.where(known, raw.columns, means).std(axis=0)
        varies = deviations > 1e-12 * np.abs(means)
        return cls(raw.vectors.mean(axis=0, dtype=np.float64), means, varies / np.where(varies, deviations, 1))

    def rows(self, raw: RawInputs) -> Array:
        """Float32 rows: centred vectors of unit length, then z-scores, where a missing number is the mean."""
        centred = raw.vectors - self.vector_mean.astype(np.float32)
        centred *= inverse_norms(np.einsum("ij,ij->i", centred, centred))[:, None]
        z_scores = np.nan_to_num((raw.columns - self.column_means) * self.column_scales)
        return np.hstack([centred, z_scores], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class DenseInputs:
    """How to turn documents into numbers. The numbers of a column that had odd cells are clipped to its `ranges`."""

    encoder: Encoder | None
    dimension: int  # the length of a vector, which comes from the `encoder` or else from the corpus; 0 for none
    categories: Mapping[str, list[str] | None]  # for each side column its categories, or None if it holds numbers
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def learn(cls, data: Data, tuning: Corpus, folder: Path, cache: Path | None) -> "DenseInputs":
        """An encoder's folder is relative to `folder`, and its vectors are kept under `cache`."""
        encoder, dimension = None, tuning.extras["vectors"].shape[1] if data.vectors else 0
        for name in data.embeddings:
            path = folder / Path(name).expanduser()
            name = str(path.resolve()) if path.is_dir() else name
            encoder = Encoder(name, cache and cache / "embeddings", prompt=data.embeddings_prompt)
            dimension = encoder.identity.dimension
        ranges = {name: ends for name in data.features if data.outliers == "clip" and (ends := _range(name, tuning))}
        categories = {
            name: None if name in ranges else _categories(name, tuning.features[name]) for name in data.features
        }
        return cls(encoder, dimension, categories, ranges)

    def to_json(self) -> dict[str, Any]:
        encoder: dict[str, Any] | None = None
        if self.encoder:
            name, revision, digest, _, probe = self.encoder.expected or self.encoder.identity
            encoder = {"name": name, "revision": revision, "digest": digest, "prompt": self.encoder.prompt}
            encoder["probe"] = probe if self.encoder.expected else self.encoder.probe()
        return {"encoder": encoder, "dimension": self.dimension, "categories": self.categories, "ranges": self.ranges}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "DenseInputs":
        encoder = None
        if entry := stored["encoder"]:
            expected = EncoderIdentity(
                entry["name"], entry["revision"], entry["digest"], stored["dimension"], entry.get("probe", ())
            )
            encoder = Encoder(os.environ.get("GRAMTUNE_ENCODER") or expected.name, None, expected, entry.get("prompt"))
        return cls(encoder, stored["dimension"], stored["categories"], stored.get("ranges", {}))

    @property
    def sizes(self) -> dict[str, int]:
        """How many columns each side column becomes. A number gets a second one, which says whether it is missing."""
        return {name: 2 if values is None else len(values) for name, values in self.categories.items()}

    @property
    def width(self) -> int:
        return self.dimension + sum(self.sizes.values())

    def move_caches_to_memory(self) -> None:
        if self.encoder:
            self.encoder.move_cache_to_memory()

    def raw(self, corpus: Corpus) -> RawInputs:
        vectors = np.zeros((len(corpus), 0), np.float32)
        if self.dimension:
            vectors = self.encoder.embed(corpus.texts) if self.encoder else corpus.extras["vectors"]
        if vectors.shape[1] != self.dimension:
            raise InputError(f"The vectors have {vectors.shape[1]:,} numbers, but the model takes {self.dimension:,}.")
        blocks = [self._encoded(name, corpus.features[name]) for name in self.categories]
        return RawInputs(vectors, np.hstack([np.zeros((len(corpus), 0)), *blocks]))

    def totals_by_input(self, terms: Array) -> tuple[list[str], Array]:
        """Add up the rows of the (width, outputs) `terms` for the vector and for each side column, and name them."""
        sizes = ({"(embedding)": self.dimension} if self.dimension else {}) | self.sizes
        parts = np.split(terms, np.cumsum(list(sizes.values()))[:-1])
        return list(sizes), np.array([part.sum(axis=0) for part in parts])

    def without_rare_categories(self, corpus: Corpus, least: int) -> "DenseInputs":
        kept: dict[str, list[str] | None] = {}
        for name, values in self.categories.items():
            sizes = Counter(map(_category, corpus.features[name]))
            kept[name] = None if values is None else [value for value in values if sizes[value] >= least]
        return replace(self, categories=kept)

    def _encoded(self, name: str, cells: Array) -> Array:
        if (categories := self.categories[name]) is not None:  # An unseen category matches no column.
            places = {value: place for place, value in enumerate(categories)}
            codes = np.array([places.get(_category(cell), -1) for cell in cells], np.int64)
            if (codes < 0).any() and len(places) < MOST_CATEGORIES:
                warn(f"The feature {name!r} has values that are none of the model's categories. Check their spelling.")
            return np.asarray(codes[:, None] == np.arange(len(places)))
        numbers = np.array(list(map(_number, cells)))
        if odd := [cell for cell in cells[np.isnan(numbers)] if cell.casefold() not in _MISSING]:
            warn(f"The feature {name!r} holds numbers, so {quoted(dict.fromkeys(odd), most=3)} count as missing.")
        return np.column_stack([numbers.clip(*self.ranges.get(name, (None, None))), np.isnan(numbers)])


def _range(name: str, tuning: Corpus) -> tuple[float, float] | None:
    """The range of a column of numbers, if it has wild ones, amounts such as $5, or a few cells that are no numbers."""
    cells = tuning.features[name]
    labels = [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in _MISSING]
    numbers = np.array(list(map(_number, cells)))
    known, odd = numbers[~np.isnan(numbers)], sum(math.isnan(_number(label)) for label in labels)
    are_codes = any(map(str.isdigit, labels)) or (odd and len(set(known)) <= _FEWEST_NUMBERS)
    if not len(known) or are_codes or odd >= _MOST_ODD_SHARE * len(known):
        return None
    if usual := usual_range(known):
        warn(
            f"The feature {name!r} runs from {usual[0]:g} to {usual[1]:g}, but lies far outside that in "
            f"{tuning.where((numbers < usual[0]) | (numbers > usual[1]))}. There it is clipped to that range."
        )
    return usual or ((float(known.min()), float(known.max())) if labels else None)


def _categories(name: str, cells: Array) -> list[str] | None:
    labels = [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in _MISSING]
    if not labels:
        return None
    sizes = Counter(map(_category, cells))
    if len(sizes) > MOST_CATEGORIES:
        warn(f"The feature {name!r} has {len(sizes):,} categories, of which the {MOST_CATEGORIES} commonest are used.")
    return sorted(value for value, _ in sizes.most_common(MOST_CATEGORIES))


def _category(cell: str | float) -> str:
    """One spelling for gaps and truth values, which CSV, JSON and pandas each write in their own way."""
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    folded = cell.casefold()
    return "" if folded in _MISSING else folded if folded in ("true", "false") else cell


def _number(cell: str | float) -> float:
    if isinstance(cell, str) and (amount := _AMOUNT.fullmatch(cell)):
        sign, digits = amount.groups()
        has_decimal_comma = re.search(r",\d\d?$", digits)
        cell = sign + (digits.replace(".", "").replace(",", ".") if has_decimal_comma else digits.replace(",", ""))
    with suppress(ValueError):
        if math.isfinite(number := float(cell)):
            return number
    return math.nan
