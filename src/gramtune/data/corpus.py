"""Documents with their ids, targets, groups and side columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.errors import InputError, quoted

COPIES = ""
"""In a link, it stands in the place of a column for the copies of one text."""
LONGEST_DOCUMENT = 1_000_000
_MOST_PLACES_NAMED = 5
_TABLES = ("targets", "extras", "audit", "features", "sources")
_WHITESPACE_RUN = re.compile(r"\s\s+")


@dataclass(frozen=True)
class Corpus:
    """Arrays with one entry a document.

    Attributes:
        parts: a tuple of the texts of the document's rows.
        links: a tuple of (column, value) pairs; documents that share one are in the same group.
        targets: floats, labels or tuples of labels; empty if the documents are unlabelled.
        extras: `fold`, `date`, `weight`, `selected`, the official `rank`, the `vectors` and the `first_length` of a
            pair of texts, where they are known.
        features: the side columns, whose cells are floats or labels.
        sources: the `file` and `line` at which each document begins, if it was read from one.
        orders: for each target whose classes have a known order, all its labels in that order.
    """

    ids: Array
    parts: Array
    links: Array
    targets: dict[str, Array] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    audit: dict[str, Array] = field(default_factory=dict)
    features: dict[str, Array] = field(default_factory=dict)
    sources: dict[str, Array] = field(default_factory=dict)
    collapse_whitespace: bool = False
    orders: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of_texts(cls, texts: Sequence[str], collapse_whitespace: bool = False) -> "Corpus":
        """One unlabelled document for each text, numbered from 1."""
        lengths = list(map(len, texts))
        if max(lengths, default=0) > LONGEST_DOCUMENT:
            longest = int(np.argmax(lengths))
            check_length([texts[longest]], f"Document {longest + 1}")
        ids = objects(map(str, range(1, len(texts) + 1)))
        links = objects([()] * len(texts))
        return cls(ids, objects(zip(texts)), links, collapse_whitespace=collapse_whitespace)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def texts(self) -> list[str]:
        """Each document's text, as a model sees it."""
        return self._collapsed(list(map("\n".join, self.parts)))

    @property
    def row_texts(self) -> list[str]:
        """Each row's text, as a model sees it, document after document."""
        return self._collapsed([text for parts in self.parts for text in parts])

    @property
    def pairs(self) -> tuple[list[str], list[str]]:
        """The first and the second texts of documents that were read from two columns."""
        places = list(zip(map("".join, self.parts), self.extras["first_length"].tolist(), strict=True))
        firsts = [text[:place] for text, place in places]
        seconds = [text[place + 1 :] for text, place in places]
        return self._collapsed(firsts), self._collapsed(seconds)

    @cached_property
    def bare_texts(self) -> list[str]:
        return bare_texts(self.texts)

    @cached_property
    def first_copies(self) -> Array:
        """For each document, the number of the first whose text is equal apart from case, spacing and punctuation."""
        firsts: dict[str, int] = {}
        return np.array([firsts.setdefault(text, row) for row, text in enumerate(self.bare_texts)], np.int64)

    @cached_property
    def copy_weights(self) -> Array:
        """Up to five linked copies of a text count as one row, unless other inputs tell them apart."""
        has_copies = any(column == COPIES for links in self.links for column, _ in links)
        if not has_copies or self.features or "vectors" in self.extras:
            return np.ones(len(self))
        return np.asarray(1 / np.minimum(np.bincount(self.first_copies)[self.first_copies], 5))

    @property
    def relative_weights(self) -> Array:
        """The user's weights in units of an average row, for what depends on how many rows there are."""
        weights = self.extras.get("weight", np.ones(len(self)))
        return np.asarray(weights / (weights.mean() or 1))

    def is_among(self, other: "Corpus") -> Array:
        """The mask of the documents whose text, if they have any, has a copy in `other`."""
        known = {text for text in other.bare_texts if text.strip()}
        return np.array([text in known for text in self.bare_texts], bool)

    @cached_property
    def groups(self) -> Array:
        """Each document's group, numbered in order of appearance."""
        nodes: dict[tuple[str, str], int] = {}
        edges = [
            (document, len(self) + nodes.setdefault(link, len(nodes)))
            for document, links in enumerate(self.links)
            for link in links
        ]
        if not edges:
            return np.arange(len(self))
        from scipy.sparse import coo_array  # Predicting needs no groups, and starts sooner without these.
        from scipy.sparse.csgraph import connected_components

        graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(len(self) + len(nodes),) * 2)
        return first_seen_codes(connected_components(graph, directed=False)[1][: len(self)].tolist())

    def where(self, rows: Array) -> str:
        """For a message: the places of the documents that the mask `rows` marks."""
        places = []
        last_file = None
        for row in np.flatnonzero(rows)[:_MOST_PLACES_NAMED]:
            file = self.sources["file"][row]
            line = self.sources["line"][row]
            place = f"line {line} (id {quoted([self.ids[row]])})"
            places.append(place if file == last_file else f"{file}, {place}")
            last_file = file
        return ", ".join(places) + (f" and {rows.sum() - len(places):,} more" if rows.sum() > len(places) else "")

    def take(self, rows: Array) -> "Corpus":
        tables: dict[str, Any] = {
            table: {name: column[rows] for name, column in getattr(self, table).items()} for table in _TABLES
        }
        return replace(self, ids=self.ids[rows], parts=self.parts[rows], links=self.links[rows], **tables)

    def __add__(self, other: "Corpus") -> "Corpus":
        """Both sets of documents, with the columns that both have."""
        fields: dict[str, Any] = {}
        for name in ("ids", "parts", "links"):
            fields[name] = np.concatenate([getattr(self, name), getattr(other, name)])
        for table in _TABLES:
            ours = getattr(self, table)
            theirs = getattr(other, table)
            fields[table] = {name: np.concatenate([ours[name], theirs[name]]) for name in ours if name in theirs}
        return replace(self, **fields)

    def _collapsed(self, texts: list[str]) -> list[str]:
        if not self.collapse_whitespace:
            return texts
        # The space is the only white space that is printable, so most texts can skip the much slower pattern.
        return [text if "  " not in text and text.isprintable() else _WHITESPACE_RUN.sub(" ", text) for text in texts]


def bare_texts(texts: Sequence[str]) -> list[str]:
    """The texts without case, spacing and punctuation. One that has nothing else stays as it is."""
    characters = set("".join(texts))
    ignored = {ord(one): None for one in characters if one.isspace() or unicodedata.category(one)[0] == "P"}
    return [text.translate(ignored).casefold() or text for text in texts]


def first_seen_codes(values: Sequence[object] | Array) -> Array:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)


def check_length(parts: Sequence[str], where: str) -> None:
    if (length := sum(map(len, parts)) + len(parts) - 1) > LONGEST_DOCUMENT:
        raise InputError(
            f"{where}: a document of {length:,} characters is over the limit of {LONGEST_DOCUMENT:,}. "
            "Shorten or split it."
        )
