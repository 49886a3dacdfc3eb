"""A result's predictions of the test set beside the gold values, kept for `compare`. The file holds no text."""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.evaluation.recoding import comparable
from gramtune.runtime.file.container import open_archive, read_array, write_archive
from gramtune.runtime.file.records import labels_from_json, labels_to_json
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.registry import TASKS
from gramtune.tasks.regression import Regression

SCORED_TEST_FILE = ".scored-test.zip"
_TABLES = ("values", "scores", "probabilities")
_CHECKSUM = "checksum"


class ScoredTest(NamedTuple):
    """Results with the same `family` differ only in their `seed`. `given_test` is as in `Provenance`."""

    task: Task
    metric: str
    corpus: Corpus
    prediction: Prediction
    seed: int = 0
    family: str = ""
    given_test: str | None = None


def with_text_checksums(corpus: Corpus) -> Corpus:
    """They tell whether two test sets have the same texts, once the texts themselves are gone."""
    checksums = [zlib.crc32("".join(parts).encode()) for parts in corpus.parts]
    return replace(corpus, sources={_CHECKSUM: np.array(checksums)} | corpus.sources)


def save_scored_test(folder: Path, scored: ScoredTest) -> None:
    corpus = with_text_checksums(scored.corpus)
    prediction = scored.prediction
    header = {
        "task": labels_to_json(scored.task),
        "about": [scored.metric, scored.seed, scored.family, scored.given_test],
        "ids": corpus.ids.tolist(),
        "groups": corpus.groups.tolist(),
        "targets": {name: values.tolist() for name, values in corpus.targets.items()},
        "checksums": corpus.sources[_CHECKSUM].tolist(),
        "columns": {
            name: values.tolist()
            for name, values in corpus.columns.items()
            if values.ndim == 1 and values.dtype.kind in "bif"
        },
        "predicted": {table: list(getattr(prediction, table)) for table in _TABLES},
    }
    arrays = {
        f"{table}-{place}": values
        for table in _TABLES
        for place, values in enumerate(getattr(prediction, table).values())
    }
    write_archive(folder / SCORED_TEST_FILE, header, arrays, compression=1)


def load_scored_test(folder: Path) -> ScoredTest | None:
    """None if the file is missing or damaged. `gramtune report` then makes it again."""
    with suppress(InputError), open_archive(folder / SCORED_TEST_FILE) as (archive, header):
        task = labels_from_json(header["task"], TASKS)
        metric, *about = header["about"]
        tables = (
            {name: read_array(archive, f"{table}-{place}") for place, name in enumerate(header["predicted"][table])}
            for table in _TABLES
        )
        columns: dict[str, Any] = {name: np.array(values) for name, values in header["columns"].items()}
        corpus = Corpus(
            ids=objects(header["ids"]),
            parts=objects(() for _ in header["ids"]),
            links=objects((("group", str(group)),) for group in header["groups"]),
            targets={name: _column(task, cells) for name, cells in header["targets"].items()},
            sources={_CHECKSUM: np.array(header["checksums"])},
            **columns,
        )
        return ScoredTest(task, metric, corpus, Prediction(*tables), *about)
    return None


def _column(task: Task, cells: list[Any]) -> Array:
    return np.array(cells) if task.numeric else objects(map(tuple, cells) if task.multilabel else cells)


def mismatch(scored: ScoredTest, reference: ScoredTest) -> str | None:
    """In words, how its rows differ from the reference's, if they do."""
    ours = scored.corpus
    theirs = reference.corpus
    if scored.task.targets != reference.task.targets:
        return f"its targets are {quoted(scored.task.targets)}, not {quoted(reference.task.targets)}"
    if len(ours) != len(theirs):
        return f"it has {len(ours):,} test rows, not {len(theirs):,}"
    other_texts = ours.sources[_CHECKSUM] != theirs.sources[_CHECKSUM]
    other_gold = np.any([_cells(ours, name) != _cells(theirs, name) for name in ours.targets], axis=0)
    for what, rows in (("texts", other_texts), ("gold values", other_gold)):
        if rows.any():
            ids = quoted(theirs.ids[rows], most=5)
            return f"{rows.sum():,} rows have other {what}, such as those with the ids {ids}"
    if _scaling(scored.task) != _scaling(reference.task):
        return "its targets are standardised differently"
    return None


def _scaling(task: Task) -> list[float]:
    return [*task.means, *task.deviations] if isinstance(task, Regression) and task.standardized else []


def _cells(corpus: Corpus, name: str) -> Array:
    return objects(map(comparable, corpus.targets[name]))
