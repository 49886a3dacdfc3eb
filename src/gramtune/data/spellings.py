"""One label in several spellings, such as 1 and 1.0, or true and TRUE."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gramtune.arrays import Array
from gramtune.data.cells import label_key, objects
from gramtune.data.corpus import Corpus


def single_labels(values: Iterable[str | tuple[str, ...]]) -> Iterator[str]:
    """Every label of a target, also where its values are sets of labels."""
    return (label for value in values for label in (value if isinstance(value, tuple) else [value]))


def respelled(corpus: Corpus, known: Mapping[str, Iterable[str]] = {}) -> Corpus:
    """The corpus with one spelling for each label, fold and group, or the corpus itself if it has that already.

    The labels that are `known` for a target stay as they are, and the others take their spellings.
    """
    targets = {name: _respelled(values, known.get(name, ())) for name, values in corpus.targets.items()}
    folds = None if corpus.fold_names is None else _respelled(corpus.fold_names)
    links = corpus.links
    if changes := _changes({value for pairs in links for _, value in pairs}, ()):
        links = objects(tuple((column, changes.get(value, value)) for column, value in pairs) for pairs in links)
    same_targets = all(targets[name] is corpus.targets[name] for name in targets)
    if same_targets and links is corpus.links and folds is corpus.fold_names:
        return corpus
    return replace(corpus, targets=targets, links=links, fold_names=folds)


def _respelled(values: Array, known: Iterable[str] = ()) -> Array:
    if values.dtype != object or not (changes := _changes(set(single_labels(values)), sorted(set(known)))):
        return values
    if isinstance(values[0], tuple):
        return objects(tuple(sorted({changes.get(label, label) for label in labels})) for labels in values)
    return objects(changes.get(label, label) for label in values)


def _changes(labels: set[str], known: Sequence[str]) -> dict[str, str]:
    """The spelling that replaces each other one. Sorting puts 1 before 1.0, whatever the order of the rows."""
    spellings: dict[str, str] = {}
    for label in (*known, *sorted(labels)):
        spellings.setdefault(label_key(label), label)
    return {label: spellings[label_key(label)] for label in labels - {*known, *spellings.values()}}
