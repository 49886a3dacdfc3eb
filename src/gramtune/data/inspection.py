"""Describing a dataset, and warning of duplicates, leaks and other flaws that would distort its scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import label_key
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.data.readers.table import Table
from gramtune.data.readers.values import ABSENT, NonText
from gramtune.data.spellings import single_labels
from gramtune.errors import quoted
from gramtune.metrics.numbers import spearman
from gramtune.studyfile.schema import Data, column_key

_MOST_COLUMNS = 100
_NAMES_A_SOURCE = re.compile(
    r"(?i:(^|[\W_])(id|uuid|author|user(name)?|speaker|student|writer|customer|patient|thread|session)$)|[a-z]I[dD]$"
)


def describe(dataset: Dataset) -> Iterator[str]:
    for split, corpus in dataset.splits.items():
        texts = corpus.texts
        groups = int(corpus.groups.max()) + 1
        yield (
            f"{split}: {sum(map(len, corpus.parts)):,} rows, {len(corpus):,} documents"
            + (f" in {groups:,} groups" if groups < len(corpus) else "")
            + f", {sum(map(len, texts)):,} characters; {_empty(texts):,} empty, {_duplicates(texts):,} duplicates"
            + ("" if corpus.targets else "; no targets")
        )
    for name, values in dataset.tuning.targets.items():
        if values.dtype == object:
            sizes = Counter(single_labels(values)).most_common()
            listed = ", ".join(f"{label} ({size:,})" for label, size in sizes[:40])
            noun = "labels" if isinstance(values[0], tuple) else "classes"
            yield f"{name}: {len(sizes):,} {noun}: {listed}{', ...' if len(sizes) > 40 else ''}"
        else:
            span = f"{values.min():g} to {values.max():g}"
            yield f"{name}: {span}, mean {values.mean():.4g}, deviation {values.std():.4g}"


def dataset_warnings(dataset: Dataset, data: Data, labels_keep_case: bool, on_dev: bool) -> Iterator[str]:
    tuning = dataset.tuning
    for split, corpus in dataset.splits.items():
        if repeated := [name for name, count in Counter(corpus.ids).items() if count > 1]:
            yield f"{split} has repeated ids: {quoted(repeated, most=3)}."
        ranked = "rank" in corpus.extras and len(corpus) > 2
        if ranked and _rank_correlation(-corpus.extras["rank"], np.sum(list(corpus.targets.values()), axis=0)) < 0.99:
            yield f"The official ranks of {split} do not run with rank 1 as the highest sum; they are used as given."

    grouped_by_text = any(column_key(name) in map(column_key, data.group) for name in data.text)
    if on_dev and dataset.dev:
        yield from _leaks(dataset.train, dataset.dev, "dev")
    elif (duplicates := _duplicates(tuning.texts)) and not grouped_by_text:
        yield (
            f"{duplicates:,} tuning texts repeat an earlier one, which can flatter the CV score. "
            f'`group = ["{data.text[0]}"]` holds them in one fold.'
        )
    if dataset.test:
        yield from _leaks(tuning, dataset.test, "test")
    if "fold" in tuning.extras:
        folds = tuning.extras["fold"]
        if "test" in {name.casefold() for name in folds}:
            yield f"The `fold` column {data.fold!r} holds 'test', and those rows are tuned on. Did you mean `split`?"
        if "-1" in map(label_key, folds):
            yield (
                f"The `fold` column {data.fold!r} holds -1, which is a fold like any other: it is scored by a model "
                "fitted on the rest. To only train on those rows, name the others as `dev`, and set "
                '`validation = "dev"`.'
            )
        if len(set(zip(tuning.groups.tolist(), folds, strict=True))) > tuning.groups.max() + 1:
            yield "The `fold` column splits some groups over several folds; the column wins."

    for name in tuning.targets if labels_keep_case else ():
        columns = [corpus.targets[name] for corpus in dataset.splits.values() if corpus.targets]
        yield from _spellings(name, np.concatenate(columns))
    deviations = {name: values.std() for name, values in tuning.targets.items() if values.dtype != object}
    if deviations and data.combine == "sum" and not data.standardize:
        least, most = min(deviations, key=deviations.__getitem__), max(deviations, key=deviations.__getitem__)
        if deviations[most] > 10 * deviations[least]:
            yield (
                f"The targets are on very different scales: {most!r} has deviation {deviations[most]:.3g} and "
                f"{least!r} {deviations[least]:.3g}, so it hardly counts in the sum. Set `standardize = true`."
            )


def ungrouped_columns(tables: Sequence[Table], data: Data) -> Iterator[str]:
    """Unused columns that look like the id of an author or source with several rows."""
    single_columns = [data.id, data.document, data.fold, data.split, data.selected]
    used = [*data.input_columns, *data.targets, *data.group, *data.audit, *single_columns]
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        taken = {table.find(name) for name in used if name}
        unused = [(at, name) for at, name in enumerate(table.columns) if at not in taken and name][:_MOST_COLUMNS]
        for _, cells in table.rows if unused else ():
            for at, name in unused.copy():
                if isinstance(cell := cells[at], NonText) and cell is not ABSENT:
                    unused.remove((at, name))  # It may hold images or vectors, which are slow to convert.
                else:
                    values[name][cell.strip()] += 1
    for name, counts in values.items():
        del counts[""]
        rows = counts.total()
        plausible = len(counts) >= 5 if _NAMES_A_SOURCE.search(name) else _look_like_codes(list(counts), rows)
        if plausible and rows >= 1.2 * len(counts):
            yield (
                f"The column {name!r} looks like an id, with {len(counts):,} values in {rows:,} rows. If rows that "
                f'share one are related, set `group = ["{name}"]`, or the scores will be too high.'
            )


def _look_like_codes(values: list[str], rows: int) -> bool:
    codes = all(re.fullmatch(r"(?=.*\d)(?=.*[^\W\d])[\w-]+", value) for value in values)
    return codes and len(values) >= max(20, rows / 1000)


def _leaks(tuning: Corpus, test: Corpus, split: str) -> Iterator[str]:
    known = set(tuning.texts)
    if shared := sum(text in known for text in test.texts if text.strip()):
        yield f"{shared:,} of the {len(test):,} {split} texts are also training texts, which can flatter the score."
    known_links = {link for links in tuning.links for link in links}
    if shared := sum(not known_links.isdisjoint(links) for links in test.links):
        yield f"{shared:,} of the {len(test):,} {split} documents share a group with the training data."


def _spellings(target: str, labels: Array) -> Iterator[str]:
    spellings = defaultdict(list)
    for label in dict.fromkeys(single_labels(labels)) if labels.dtype == object else ():
        spellings[label.casefold()].append(label)
    if alike := [label for labels in spellings.values() if len(labels) > 1 for label in labels]:
        yield f"{target!r} has labels that differ only in case: {quoted(alike)}."


def _rank_correlation(first: Array, second: Array) -> float:
    return float(spearman(first, second, np.ones((len(first), 1)))[0])


def _empty(texts: Sequence[str]) -> int:
    return sum(not text.strip() for text in texts)


def _duplicates(texts: Sequence[str]) -> int:
    filled = [text for text in texts if text.strip()]
    return len(filled) - len(set(filled))
