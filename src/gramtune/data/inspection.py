"""Describing a dataset, and warning of duplicates, leaks and other flaws that would distort its scores."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.data.cells import entries, matching_rows
from gramtune.data.corpus import COPIES, Corpus
from gramtune.data.dataset import Dataset
from gramtune.data.dates import as_dates
from gramtune.data.hints import accepted_rows, unnamed_separator
from gramtune.data.readers.table import ABSENT, Gathered, NonText, Table
from gramtune.data.spellings import single_labels
from gramtune.metrics.numbers import spearman
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import MISSING_IN_EXPORTS, label_key
from gramtune.runtime.errors import quoted
from gramtune.studyfile.schema import Data

_MOST_COLUMNS = 100
_NAMES_A_DATE = re.compile(r"(?i)date|datum|time|year|jahr|created|posted|published")
_NAMES_A_SOURCE = re.compile(
    r"(?i:(^|[\W_])(id|uuid|author|user(name)?|speaker|student|writer|customer|patient|thread|session)$)|[a-z]I[dD]$"
)


def describe(dataset: Dataset) -> Iterator[str]:
    for split, corpus in dataset.splits.items():
        texts = corpus.texts
        groups = int(corpus.groups.max()) + 1
        empty = sum(not text.strip() for text in texts)
        duplicates = np.count_nonzero(corpus.has_text & (corpus.first_copies != np.arange(len(corpus))))
        yield (
            f"{split}: {sum(map(len, corpus.parts)):,} rows, {len(corpus):,} documents"
            + (f" in {groups:,} groups" if groups < len(corpus) else "")
            + f", {sum(map(len, texts)):,} characters; {empty:,} empty, {duplicates:,} duplicates"
            + ("" if corpus.picked is None else f"; {corpus.picked.sum():,} picked by a model")
            + ("" if corpus.targets else "; no targets")
        )
    if dataset.unlabelled:
        yield f"unlabelled: {len(dataset.unlabelled):,} documents"
    moments = dataset.tuning.dates
    if moments is not None:
        yield f"dates: {len(np.unique(moments)):,} different ones, from {moments.min()} to {moments.max()} UTC"
    for name, values in dataset.tuning.targets.items():
        if values.dtype == object:
            sizes = Counter(single_labels(values)).most_common()
            listed = ", ".join(f"{label} ({size:,})" for label, size in sizes[:40])
            noun = "labels" if isinstance(values[0], tuple) else "classes"
            yield f"{name}: {len(sizes):,} {noun}: {listed}{', ...' if len(sizes) > 40 else ''}"
        else:
            span = f"{values.min():g} to {values.max():g}"
            yield f"{name}: {span}, mean {values.mean():.4g}, deviation {values.std():.4g}"


def dataset_warnings(dataset: Dataset, data: Data, labels_keep_case: bool, folds: Array) -> Iterator[str]:
    tuning = dataset.tuning
    for split, corpus in dataset.splits.items():
        repeated = [name for name, count in Counter(corpus.ids).items() if count > 1]
        if repeated:
            yield (
                f"{split} has repeated ids: {quoted(repeated, most=3)}. The outputs cannot tell those rows apart, so "
                "check the `id` column."
            )
        if corpus.ranks is not None and len(corpus) > 2 and _rank_correlation(corpus) < 0.99:
            yield (
                f"The official ranks of {split} do not follow the sum of the targets, with rank 1 for the highest sum. "
                "They are used as given, so check that they are the right ones."
            )

    if dataset.dev:
        yield from _leaks(dataset.train, dataset.dev, "dev")
    if folds.min() >= 0 or not (dataset.dev or data.date):
        yield from _copies_across_folds(tuning, folds)
    if dataset.test:
        yield from _leaks(tuning, dataset.test, "test")
    yield from _fold_column_warnings(tuning, data.fold)

    for name, values in tuning.targets.items():
        if labels_keep_case and values.dtype == object:
            columns = [corpus.targets[name] for corpus in dataset.splits.values() if corpus.targets]
            yield from _spellings(name, np.concatenate(columns))
            yield from _misread_labels(name, set(single_labels(values)), data.multilabel)
    if data.combine == "sum" and not data.standardize:
        yield from _unequal_scales(tuning)


def _copies_across_folds(tuning: Corpus, folds: Array) -> Iterator[str]:
    count = np.count_nonzero(tuning.has_text & (folds != folds[tuning.first_copies]))
    if count:
        yield (
            f"{count:,} training texts are copies of a text in another fold, so the out-of-fold scores may be too high."
        )


def _fold_column_warnings(tuning: Corpus, column: str | None) -> Iterator[str]:
    names = tuning.fold_names
    if names is None:
        return
    if "test" in {name.casefold() for name in names}:
        yield (
            f"The `fold` column {column!r} holds 'test', but those rows are a fold like any other, and are tuned on. "
            "If they are the test set, name the column as `split`, not `fold`, under [data]."
        )
    if "-1" in map(label_key, names):
        yield (
            f"The `fold` column {column!r} holds -1. Unlike in scikit-learn's PredefinedSplit, those rows are a fold "
            "like any other, and are scored too. To only train on them, remove `fold`, name a file of the other rows "
            'as `dev` under [data], and set `validation = "dev"` at the top of the study file.'
        )
    folds_by_group = defaultdict(set)
    for links, fold in zip(tuning.links, names, strict=True):
        for group_column, value in links:
            if group_column != COPIES:
                folds_by_group[group_column, value].add(fold)
    if any(len(folds) > 1 for folds in folds_by_group.values()):
        yield (
            "The `fold` column splits some groups over several folds. The folds are used as given, so the out-of-fold "
            "scores may be too high."
        )


def _unequal_scales(tuning: Corpus) -> Iterator[str]:
    deviations = {name: values.std() for name, values in tuning.targets.items() if values.dtype != object}
    if not deviations:
        return
    least = min(deviations, key=lambda name: deviations[name])
    most = max(deviations, key=lambda name: deviations[name])
    if deviations[most] > 10 * deviations[least]:
        yield (
            f"The targets are on very different scales: {most!r} has a standard deviation of {deviations[most]:.3g} "
            f"and {least!r} of {deviations[least]:.3g}, so the second hardly counts in their sum. To let them count "
            "equally, set `standardize = true` under [data]."
        )


def column_values(tables: Sequence[Table], skipped: Sequence[str | None]) -> dict[str, Counter[str]]:
    """How often each value occurs in each column that is not `skipped`."""
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        taken = {table.find(name) for name in skipped if name}
        others = [(at, name) for at, name in enumerate(table.columns) if at not in taken and name][:_MOST_COLUMNS]
        for _, (_, cells) in matching_rows(table):
            if not others:
                break
            for at, name in others.copy():
                cell = cells[at]
                if not isinstance(cell, NonText) or cell is ABSENT:
                    values[name][cell.strip()] += 1
                elif _holds_flat_fields(cell):
                    values[name].update(entries(cell))
                else:
                    others.remove((at, name))  # The column may hold images or vectors, which are slow to convert.
                    values.pop(name, None)
    return values


def _holds_flat_fields(cell: str) -> bool:
    """Whether the cell holds one plain value from each entry of a list, as a name like `votes.label` gives."""
    value = getattr(cell, "value", None)
    return isinstance(value, Gathered) and not isinstance(value[0], list | dict)


def unused_column_warnings(tables: Sequence[Table], data: Data) -> Iterator[str]:
    """Unused columns that look like a labeller's verdict, a date, or the id of a source with several rows."""
    single_columns = [data.id, data.document, data.fold, data.split, data.selected, data.date, data.weight]
    conditions = [name for table in tables for name in table.reading.where]
    used = [*data.input_columns, *data.targets, *data.group, *data.audit, *single_columns, *conditions]
    for name, counts in column_values(tables, used).items():
        if accepted := accepted_rows(name, counts):
            yield (
                f"The column {name!r} seems to say which rows an annotator accepted, but all rows are used. To use "
                f"only the accepted ones, set `where = {{ {json.dumps(name)} = {json.dumps(accepted)} }}` under "
                "[data]."
            )
        if data.fold:
            continue
        del counts[""]
        rows = counts.total()
        is_like_an_id = len(counts) >= 5 if _NAMES_A_SOURCE.search(name) else _look_like_codes(list(counts), rows)
        if _look_like_dates(name, list(counts)):
            if not data.date:
                yield (
                    f"The column {name!r} looks like a date. If the model is meant for later texts, set `date = "
                    f'"{name}"` under [data] (`init --date`), so that it is scored on texts later than those it '
                    "learnt from."
                )
        elif is_like_an_id and rows >= 1.2 * len(counts) and not data.group:
            yield (
                f"The column {name!r} may name a source, such as an author: {rows:,} rows share its {len(counts):,} "
                "values. If new texts will come from other sources, the scores may be too high. To keep each source in "
                f'one fold, set `group = ["{name}"]` under [data].'
            )


def _look_like_dates(name: str, values: list[str]) -> bool:
    """Whether the values are dates. Plain numbers could be ids or counts, so for them the column's name must tell."""
    sample = values[:20]
    if len(sample) < 3 or not all(len(value) < 40 and re.search(r"\d\d", value) for value in sample):
        return False
    if all(re.fullmatch(r"\d*\.?\d*", value) for value in sample) and not _NAMES_A_DATE.search(name):
        return False
    return any(not np.isnat(as_dates(sample, day_first)).any() for day_first in (True, False))


def _look_like_codes(values: list[str], rows: int) -> bool:
    """Whether there are many values, and each mixes letters and digits."""
    codes = all(re.fullmatch(r"(?=.*\d)(?=.*[^\W\d])[\w-]+", value) for value in values)
    return codes and len(values) >= max(20, rows / 1000)


def _leaks(tuning: Corpus, test: Corpus, split: str) -> Iterator[str]:
    shared = int(test.is_among(tuning).sum())
    if shared:
        yield (
            f"{shared:,} of the {len(test):,} {split} texts are also training texts, or near copies of them, so the "
            f"{split} score may be too high."
        )
    shared = int(test.shares_a_group_with(tuning).sum())
    if shared:
        yield (
            f"{shared:,} of the {len(test):,} {split} rows share a group with the training data, so the {split} score "
            "may be too high for new groups."
        )


def _spellings(target: str, labels: Array) -> Iterator[str]:
    spellings = defaultdict(list)
    for label in dict.fromkeys(single_labels(labels)):
        spellings[label.casefold()].append(label)
    alike = [label for group in spellings.values() if len(group) > 1 for label in group]
    if alike:
        yield (
            f"{target!r} has labels that differ only in case: {quoted(alike)}. They are treated as different classes. "
            "If they mean the same, spell them alike."
        )


def _misread_labels(target: str, labels: set[str], multilabel: bool) -> Iterator[str]:
    if separator := unnamed_separator(labels):
        keys = f'`label_separator = "{separator}"`'
        if not multilabel:
            keys = f"`multilabel = true` and {keys}"
        yield (
            f"Some labels of {target!r} are other labels joined by {separator!r}, and each such combination is "
            f"treated as one label. If a row can have several, set {keys} under [data]."
        )
    if missing := labels & MISSING_IN_EXPORTS:
        yield (
            f"{target!r} has the label {quoted(sorted(missing))}, which is treated as a class. If it stands for a "
            "missing value, list only the other labels in `where` under [data]."
        )


def _rank_correlation(corpus: Corpus) -> float:
    sums = np.sum(list(corpus.targets.values()), axis=0)
    assert corpus.ranks is not None
    return float(spearman(-corpus.ranks, sums, np.ones((len(corpus), 1)))[0])
