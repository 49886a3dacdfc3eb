"""Documents and what is known of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.errors import InputError

LONGEST_DOCUMENT = 1_000_000


@dataclass(frozen=True)
class Corpus:
    """Arrays with one entry a document.

    Attributes:
        parts: a tuple of the texts of the document's rows.
        links: a tuple of (column, value) pairs; documents that share one are in the same group.
        targets: floats or labels; none if the documents are unlabelled.
        extras: `fold`, `selected` and the official `rank`, where they are known.
    """

    ids: Array
    parts: Array
    links: Array
    targets: dict[str, Array] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)
    audit: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[str, ...]], ids: Sequence[str] | None = None) -> "Corpus":
        names = ids if ids is not None else [str(number + 1) for number in range(len(parts))]
        for name, texts in zip(names, parts, strict=True):
            check_length(texts, f"Document {name}")
        return cls(objects(names), objects(parts), objects(() for _ in parts))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def texts(self) -> list[str]:
        return ["\n".join(parts) for parts in self.parts]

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
        graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(len(self) + len(nodes),) * 2)
        return first_seen_codes(connected_components(graph, directed=False)[1][: len(self)].tolist())

    def take(self, rows: Array) -> "Corpus":
        tables = ({name: column[rows] for name, column in table.items()} for table in self._tables)
        return Corpus(self.ids[rows], self.parts[rows], self.links[rows], *tables)

    def __add__(self, other: "Corpus") -> "Corpus":
        """Both sets of documents, with the columns that both have."""
        tables = (
            {name: np.concatenate([ours[name], theirs[name]]) for name in ours if name in theirs}
            for ours, theirs in zip(self._tables, other._tables, strict=True)
        )
        ids, parts = np.concatenate([self.ids, other.ids]), np.concatenate([self.parts, other.parts])
        return Corpus(ids, parts, np.concatenate([self.links, other.links]), *tables)

    @property
    def _tables(self) -> tuple[dict[str, Array], ...]:
        return self.targets, self.extras, self.audit


def first_seen_codes(values: Sequence[object] | Array) -> Array:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)


def check_length(parts: Sequence[str], where: str) -> None:
    if (length := sum(map(len, parts)) + len(parts) - 1) > LONGEST_DOCUMENT:
        raise InputError(
            f"{where}: a document of {length:,} characters is over the limit of {LONGEST_DOCUMENT:,}. "
            "Shorten or split it."
        )
