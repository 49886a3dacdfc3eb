"""A result's evaluation on its test set, kept in the result's folder for `compare`. The file holds no text."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.hashes import text_checksum
from gramtune.evaluation.core import Evaluation
from gramtune.files import replacing
from gramtune.model.file.archive import MODEL_FILE
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import InputError
from gramtune.runtime.file.container import Json, open_archive, read_array, write_archive
from gramtune.runtime.file.records import labels_from_json, labels_to_json
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.registry import TASKS

STORED_TEST_FILE = ".scored-test.zip"
_FORMAT_VERSION = 2


@dataclass(frozen=True)
class StoredTest:
    """A model's evaluation on a test set, with what `compare` needs to know of its origin.

    Attributes:
        checksums: one for each test text. They tell whether two test sets are the same once the texts are gone.
        metric: the name of the study's metric.
        family: equal for results that differ only in their `seed`.
        given_test: the test set that a command gave in place of the study file's, if any.
        lacks_weights: whether the rows had weights that the file does not hold, as in release 0.2.
    """

    evaluation: Evaluation
    checksums: Array
    metric: str
    seed: int = 0
    family: str = ""
    given_test: str | None = None
    lacks_weights: bool = False


def checksums_of(corpus: Corpus) -> Array:
    return np.array([text_checksum("".join(parts)) for parts in corpus.parts])


def save_stored_test(folder: Path, stored: StoredTest) -> None:
    """Store every field of the prediction and every column of numbers, so that none that a score needs is left out."""
    corpus = stored.evaluation.corpus
    prediction = stored.evaluation.prediction
    tables = {field.name: getattr(prediction, field.name) for field in fields(prediction)}
    del tables["unfamiliar"]  # It is only a count for a warning.
    columns = {}
    for name, column in corpus.columns.items():
        if column.ndim == 1 and column.dtype.kind in "bif":
            columns[name] = column.tolist()
    header = {
        "format_version": _FORMAT_VERSION,
        "task": labels_to_json(stored.evaluation.task),
        "metric": stored.metric,
        "seed": stored.seed,
        "family": stored.family,
        "given_test": stored.given_test,
        "ids": corpus.ids.tolist(),
        "groups": corpus.groups.tolist(),
        "targets": {name: values.tolist() for name, values in corpus.targets.items()},
        "checksums": stored.checksums.tolist(),
        "columns": columns,
        "predicted": {table: list(by_target) for table, by_target in tables.items()},
    }
    arrays = {}
    for table, by_target in tables.items():
        for place, values in enumerate(by_target.values()):
            arrays[f"{table}-{place}"] = values
    with replacing(folder / STORED_TEST_FILE) as draft:
        write_archive(draft, header, arrays, compression=1)


def load_stored_test(folder: Path) -> StoredTest | None:
    """The stored test, or None if its file is missing, damaged or newer. `gramtune report` then writes it again."""
    with suppress(InputError), open_archive(folder / STORED_TEST_FILE) as (archive, header):
        version = header.get("format_version", 1)
        if version > _FORMAT_VERSION:
            return None
        if version == 1:
            header = _upgraded(header)
        tables: dict[str, Any] = {}
        for table, targets in header["predicted"].items():
            tables[table] = {name: read_array(archive, f"{table}-{place}") for place, name in enumerate(targets)}
        task = labels_from_json(header["task"], TASKS)
        stored = StoredTest(
            evaluation=Evaluation(task, _corpus(task, header), Prediction(**tables)),
            checksums=np.array(header["checksums"]),
            metric=header["metric"],
            seed=header["seed"],
            family=header["family"],
            given_test=header["given_test"],
        )
        return replace(stored, lacks_weights=version == 1 and _may_have_had_weights(folder, stored.evaluation))
    return None


def add_missing_weights(folder: Path, test: Corpus) -> None:
    """Give a stored test of release 0.2 the weights of its `test` rows, so that its model need not be fitted again."""
    stored = load_stored_test(folder)
    if stored and stored.lacks_weights:
        evaluation = Evaluation(stored.evaluation.task, test, stored.evaluation.prediction)
        save_stored_test(folder, replace(stored, evaluation=evaluation))


def _corpus(task: Task, header: Json) -> Corpus:
    """The test documents without their texts."""
    targets = {}
    for name, cells in header["targets"].items():
        if task.numeric:
            targets[name] = np.array(cells)
        else:
            targets[name] = objects(map(tuple, cells) if task.multilabel else cells)
    columns: dict[str, Any] = {name: np.array(values) for name, values in header["columns"].items()}
    return Corpus(
        ids=objects(header["ids"]),
        parts=objects(() for _ in header["ids"]),
        links=objects((("group", str(group)),) for group in header["groups"]),
        targets=targets,
        **columns,
    )


def _upgraded(header: Json) -> Json:
    """The header of format 1, which releases up to 0.2 wrote, in the present form."""
    metric, seed, family, given_test = header["about"]
    extras = header["extras"]
    column_names = {"selected": "selected", "rank": "ranks"}
    return header | {
        "metric": metric,
        "seed": seed,
        "family": family,
        "given_test": given_test,
        "checksums": extras["checksum"],
        "columns": {new_name: extras[name] for name, new_name in column_names.items() if name in extras},
    }


def _may_have_had_weights(folder: Path, unweighted: Evaluation) -> bool:
    """Whether the test rows of a file of format 1, which holds no weights, may have been weighted.

    They were not if the study has no `weight`. Otherwise the test file may still have lacked that column, which
    shows in a summary.json that has the very scores of the unweighted rows.
    """
    with suppress(InputError, OSError, ValueError, LookupError):
        with open_archive(folder / MODEL_FILE) as (_, model_header):
            if not model_header["about"]["columns"].get("weight"):
                return False
        if not any(unweighted.mistakes.values()):  # Perfect predictions score the same under any weights.
            return True
        written = json.loads((folder / "summary.json").read_bytes())["scores"]["test"]
        for target, scores in unweighted.scores().items():
            if not all(isclose(score.value, written[target][name]["value"]) for name, score in scores.items()):
                return True
        return False
    return True
