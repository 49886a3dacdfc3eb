"""One label in several spellings, such as 1 and 1.0, or true and TRUE."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gramtune.data.corpus import Corpus
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key


def single_labels(values: Iterable[str | tuple[str, ...]]) -> Iterator[str]:
    """Every label of a target, also where its values are sets of labels."""
    for value in values:
        if isinstance(value, tuple):
            yield from value
        else:
            yield value


def respelled(corpus: Corpus, known: Mapping[str, Iterable[str]] = {}) -> Corpus:
    """The corpus with one spelling for each label, fold and group, or the corpus itself if it has that already.

    The labels that are `known` for a target stay as they are, and the others take their spellings.
    """
    targets = {name: _respelled(values, known.get(name, ())) for name, values in corpus.targets.items()}
    folds = None if corpus.fold_names is None else _respelled(corpus.fold_names)
    links = _respelled_links(corpus.links)
    same_targets = all(targets[name] is corpus.targets[name] for name in targets)
    if same_targets and links is corpus.links and folds is corpus.fold_names:
        return corpus
    return replace(corpus, targets=targets, links=links, fold_names=folds)


def _respelled_links(links: Array) -> Array:
    changes = _changes({value for pairs in links for _, value in pairs}, ())
    if not changes:
        return links
    respelled_links = []
    for pairs in links:
        respelled_links.append(tuple((column, changes.get(value, value)) for column, value in pairs))
    return objects(respelled_links)


def _respelled(values: Array, known: Iterable[str] = ()) -> Array:
    if values.dtype != object:
        return values
    changes = _changes(set(single_labels(values)), sorted(set(known)))
    if not changes:
        return values
    if isinstance(values[0], tuple):
        return objects(tuple(sorted({changes.get(label, label) for label in labels})) for labels in values)
    return objects(changes.get(label, label) for label in values)


def _changes(labels: set[str], known: Sequence[str]) -> dict[str, str]:
    """The new spelling of each label that changes. Sorting prefers 1 to 1.0, whatever the order of the rows."""
    spellings: dict[str, str] = {}
    for label in (*known, *sorted(labels)):
        spellings.setdefault(label_key(label), label)
    return {label: spellings[label_key(label)] for label in labels - {*known, *spellings.values()}}


def typed_labels(labels: Sequence[str]) -> list[Any]:
    """The labels as pandas would read them from a file: all whole numbers, all truth values, or else strings."""
    keys = [label_key(label) for label in labels]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key) for key in keys):
        return [int(key) for key in keys]
    if set(keys) <= {"true", "false"}:
        return [key == "true" for key in keys]
    return list(labels)
