"""Documents with their ids, targets, groups and side columns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.texts import LONGEST_DOCUMENT, Preprocessing

COPIES = ""
"""The column name of the links that join the copies of one text."""
MANY_GROUPS = 50
"""From so many groups on, the rows of one `group` count as one text toward `min_texts`."""
_MOST_PLACES_NAMED = 5
_AS_WRITTEN = Preprocessing()
_TABLES = ("targets", "audit", "features", "sources")


@dataclass(frozen=True)
class Corpus:
    """Arrays with one entry a document.

    Attributes:
        parts: a tuple of the texts of the document's rows.
        links: a tuple of (column, value) pairs; documents that share one are in the same group.
        targets: floats, labels or tuples of labels; empty if the documents are unlabelled.
        features: the side columns, whose cells are floats or labels.
        categorical: the side columns that their table stores as categories, though their cells may be numbers.
        sources: the `file` and `line` at which each document begins, if it was read from one.
        orders: for each target whose classes have a known order, all its labels in that order.
        fold_names, dates, weights, selected, vectors: the columns that the `[data]` keys `fold`, `date`, `weight`,
            `selected` and `vectors` name. Like the next five, each is None where it is not known.
        ranks: a shared task's official ranks.
        first_lengths: for a pair of texts, the length of the first text.
        picked: whether a model picked the document for labelling, if a model picked any.
        guessed: whether a model gave the document its label, in self-training.
        fingerprints: what `data.copies` knows near copies by. Without them, only texts with the same key are copies.
    """

    ids: Array
    parts: Array
    links: Array
    targets: dict[str, Array] = field(default_factory=dict)
    audit: dict[str, Array] = field(default_factory=dict)
    features: dict[str, Array] = field(default_factory=dict)
    sources: dict[str, Array] = field(default_factory=dict)
    preprocessing: Preprocessing = _AS_WRITTEN
    orders: dict[str, list[str]] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    fold_names: Array | None = None
    dates: Array | None = None
    weights: Array | None = None
    selected: Array | None = None
    vectors: Array | None = None
    ranks: Array | None = None
    first_lengths: Array | None = None
    picked: Array | None = None
    guessed: Array | None = None
    fingerprints: Array | None = None

    @classmethod
    def of_texts(cls, texts: Sequence[str], preprocessing: Preprocessing = _AS_WRITTEN) -> "Corpus":
        """One unlabelled document for each text, numbered from 1."""
        lengths = list(map(len, texts))
        if max(lengths, default=0) > LONGEST_DOCUMENT:
            longest = int(np.argmax(lengths))
            check_length([texts[longest]], f"Document {longest + 1}")
        ids = objects(map(str, range(1, len(texts) + 1)))
        links = objects([()] * len(texts))
        return cls(ids, objects(zip(texts)), links, preprocessing=preprocessing)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def texts(self) -> list[str]:
        """Each document's text, as a model takes n-grams from it."""
        return self.preprocessing.for_ngrams(list(map("\n".join, self.parts)))

    @property
    def row_texts(self) -> list[str]:
        """Each row's text, as a model sees it, document after document."""
        return self.preprocessing.for_ngrams([text for parts in self.parts for text in parts])

    @property
    def pairs(self) -> tuple[list[str], list[str]]:
        """The first and the second texts of the pairs, as a model takes n-grams from them."""
        firsts, seconds = self.written_pairs
        return self.preprocessing.for_ngrams(firsts), self.preprocessing.for_ngrams(seconds)

    @property
    def written_pairs(self) -> tuple[list[str], list[str]]:
        """The first and the second texts of documents that were read from two columns, before any preprocessing."""
        assert self.first_lengths is not None
        places = list(zip(map("".join, self.parts), self.first_lengths.tolist(), strict=True))
        firsts = [text[:place] for text, place in places]
        seconds = [text[place + 1 :] for text, place in places]
        return firsts, seconds

    @cached_property
    def text_keys(self) -> list[str]:
        """Each document's text without case, spacing and punctuation. Texts with the same key count as equal."""
        return text_keys(self.texts)

    @property
    def has_text(self) -> Array:
        """The mask of the documents whose text is more than white space."""
        return np.array([bool(text.strip()) for text in self.texts], bool)

    @cached_property
    def first_equals(self) -> Array:
        """For each document, the number of the first document that has the same text key."""
        firsts: dict[str, int] = {}
        return np.array([firsts.setdefault(text, row) for row, text in enumerate(self.text_keys)], np.int64)

    @cached_property
    def first_copies(self) -> Array:
        """For each document, the number of the first document among its near copies."""
        if self.fingerprints is None:
            return self.first_equals
        return first_places(self.fingerprints["family"])

    @cached_property
    def copy_weights(self) -> Array:
        """Weights by which up to five equal, linked texts count as one row, unless other inputs tell them apart."""
        has_copies = any(column == COPIES for links in self.links for column, _ in links)
        if not has_copies or self.features or self.vectors is not None:
            return np.ones(len(self))
        return np.asarray(1 / np.minimum(np.bincount(self.first_equals)[self.first_equals], 5))

    @cached_property
    def relations(self) -> list[Array]:
        """Numberings of the documents. Those with the same number in any of them count once toward `min_texts`.

        Near copies are related, and so are the rows of one `group` if there are many groups. The numberings stay
        apart, since a text such as "Thanks" would otherwise join most groups.
        """
        relations = [self.first_copies]
        if self.fingerprints is None:
            return relations
        for column in sorted({column for links in self.links for column, _ in links} - {COPIES}):
            in_column = [[link for link in links if link[0] == column] for links in self.links]
            groups = _linked_groups(in_column)
            has_group = list(map(bool, in_column))
            if len(np.unique(groups[has_group])) >= MANY_GROUPS:
                relations.append(groups)
        return relations

    def unrelated_count(self, rows: Array | list[int]) -> int:
        """How many unrelated texts there are among the documents with these numbers."""
        return min(len(set(relation[rows].tolist())) for relation in self.relations)

    @property
    def relative_weights(self) -> Array:
        """The user's weights in units of an average row, for what depends on how many rows there are."""
        if self.weights is None:
            return np.ones(len(self))
        return np.asarray(self.weights / (self.weights.mean() or 1))

    @property
    def is_random(self) -> Array:
        """The mask of the documents that no model picked. Only they stand for new texts, so only they are scored."""
        return np.ones(len(self), bool) if self.picked is None else ~self.picked

    @property
    def columns(self) -> dict[str, Array]:
        """Every field that holds one array, by name. A new column needs only its field to be taken and joined."""
        values = {column.name: getattr(self, column.name) for column in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def is_among(self, other: "Corpus") -> Array:
        """The mask of the documents whose text, if they have any, has a near copy in `other`."""
        known = {text for text in other.text_keys if text.strip()}
        is_known = np.array([text in known for text in self.text_keys], bool)
        if self.fingerprints is not None and other.fingerprints is not None:
            is_known |= self.has_text & np.isin(self.fingerprints["family"], other.fingerprints["family"])
        return is_known

    def shares_a_group_with(self, other: "Corpus") -> Array:
        """The mask of the documents that have a value of a `group` column in common with a document of `other`."""
        known = {link for links in other.links for link in links if link[0] != COPIES}
        return np.array([not known.isdisjoint(links) for links in self.links], bool)

    @cached_property
    def groups(self) -> Array:
        """Each document's group, numbered in order of appearance."""
        return _linked_groups(self.links)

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
        unnamed = rows.sum() - len(places)
        return ", ".join(places) + (f" and {unnamed:,} more" if unnamed else "")

    def take(self, rows: Array) -> "Corpus":
        taken: dict[str, Any] = {name: column[rows] for name, column in self.columns.items()}
        for table in _TABLES:
            taken[table] = {name: column[rows] for name, column in getattr(self, table).items()}
        return replace(self, **taken)

    def __add__(self, other: "Corpus") -> "Corpus":
        """Both sets of documents, with the columns that both have."""
        joined: dict[str, Any] = dict.fromkeys(self.columns) | _shared_columns(self.columns, other.columns)
        for table in _TABLES:
            joined[table] = _shared_columns(getattr(self, table), getattr(other, table))
        if self.picked is not None or other.picked is not None:
            joined["picked"] = ~np.concatenate([self.is_random, other.is_random])
        return replace(self, **joined)


def _linked_groups(links_by_document: Sequence[Sequence[tuple[str, str]]] | Array) -> Array:
    """Number the sets of documents that shared links connect, in order of appearance."""
    # The graph has a node for each document, followed by a node for each link.
    count = len(links_by_document)
    nodes: dict[tuple[str, str], int] = {}
    edges = []
    for document, links in enumerate(links_by_document):
        for link in links:
            edges.append((document, count + nodes.setdefault(link, len(nodes))))
    if not edges:
        return np.arange(count)
    from scipy.sparse import coo_array  # Predicting needs no groups, and starts sooner without these.
    from scipy.sparse.csgraph import connected_components

    size = count + len(nodes)
    graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(size, size))
    _, components = connected_components(graph, directed=False)
    return first_seen_codes(components[:count].tolist())


def _shared_columns(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.concatenate([first[name], second[name]]) for name in first if name in second}


def text_keys(texts: Sequence[str]) -> list[str]:
    """The texts without case, spacing and punctuation. A text that has nothing else stays as it is."""
    # Deleting bytes and searching for a few characters is several times faster than `str.translate`.
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    beyond_ascii = b"".join(encoded).translate(None, bytes(range(128))).decode(errors="surrogatepass")
    ignored_bytes = bytes(code for code in range(128) if _is_ignored(chr(code)))
    ignored_characters = "".join(filter(_is_ignored, set(beyond_ascii)))
    keys = [text.translate(None, ignored_bytes).decode(errors="surrogatepass") for text in encoded]
    if ignored_characters:
        pattern = re.compile(f"[{ignored_characters}]")
        keys = [key if key.isascii() else pattern.sub("", key) for key in keys]
    return [key.casefold() or text for key, text in zip(keys, texts, strict=True)]


def _is_ignored(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith("P")


def first_seen_codes(values: Sequence[object] | Array) -> Array:
    """Number the distinct values in the order in which they first appear."""
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)


def first_places(values: Array) -> Array:
    """For each value, the place of its first occurrence."""
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(firsts[codes])


def check_length(parts: Sequence[str], where: str) -> None:
    length = sum(map(len, parts)) + len(parts) - 1
    if length > LONGEST_DOCUMENT:
        raise InputError(
            f"{where}: a document of {length:,} characters is over the limit of {LONGEST_DOCUMENT:,}. "
            "Shorten or split it."
        )
