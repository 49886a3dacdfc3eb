"""`gramtune init`: a study file for a table that nothing is known about."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.api.forecast import forecast
from gramtune.api.options import Options
from gramtune.api.study import Study
from gramtune.data.cells import Cells
from gramtune.data.dataset import SPLITS, open_split
from gramtune.errors import InputError
from gramtune.studyfile.loading import validated
from gramtune.studyfile.schema import Data, StudyFile, column_key
from gramtune.variants.contract import Variant
from gramtune.variants.registry import find_variant, suitable_variant

_FEW_INTEGERS = 12
_BUDGET_SECONDS = 150
_HOLDOUT = 0.2
_REMARKS = {
    "trials": "a few minutes on this machine; raise it and run again to search further",
    "holdout": "a seeded share that is kept for the final test",
    "combine": '"sum" or "none"',
    "group": "rows that share a value stay in one fold",
}
_HINTS = {
    "group": '# group = ["author"]  # rows that share a value stay in one fold',
    "audit": '# audit = ["region"]  # the report breaks the scores down by these columns',
}


def init(path: Path, keys: Mapping[str, Any], variant_name: str | None, name: str | None) -> tuple[Study, str]:
    """Write the study file for these `[data]` keys, whose paths are relative to the working directory.

    Returns the study, and a sentence on the choice of variant.
    """
    if path.exists():
        raise InputError(
            f"{path} already exists, and `init` never overwrites. Name another file with -o, or remove it."
        )
    keys = dict(keys)
    data = validated(Data, keys, "init")
    files = [Cells.read(table, [data.text, *data.targets], ["id"]) for table in open_split(data, "train", Path(), {})]

    if variant_name:
        variant, reason = find_variant(variant_name), "as asked"
    else:
        numeric, reason = (True, "--combine adds numbers") if data.combine else _hold_numbers(files, data.targets)
        variant = suitable_variant(numeric, len(data.targets), data.combine == "sum", bool(data.selected))
        reason += "; --variant overrides"
    if variant.task_type.numeric and len(data.targets) > 1:
        keys.setdefault("combine", "sum" if variant_name else "none")
    if not (data.test or data.split):
        keys.setdefault("holdout", _HOLDOUT)
    if (
        "id" not in map(column_key, [data.text, *data.targets])
        and not data.document
        and all("id" in cells.columns for cells in files)
    ):
        keys.setdefault("id", "id")

    name = name or re.sub(r"[^\w-]+", "-", Path(data.train[0].path).name.split(".")[0]).strip("-")[:50] or "study"
    top = {"name": name, "variants": [variant.name], "trials": 100}
    for split in SPLITS:
        if paths := [_relative(source.path, path.parent) for source in getattr(data, split)]:
            keys[split] = paths if len(paths) > 1 else paths[0]
    if data.stop_words not in ("english", "none"):
        keys["stop_words"] = _relative(data.stop_words, path.parent)

    # Reading it all back finds every mistake before anything is written.
    path.parent.mkdir(parents=True, exist_ok=True)
    file = validated(StudyFile, tomllib.loads("\n".join(_lines(top, keys, variant))), "init")
    study = Study(str(path), file, path.parent, Options())
    expected = forecast(study, study.job(variant))
    top["trials"] = int(
        np.clip(round(_BUDGET_SECONDS / expected.seconds_a_slot, -1), 20, 1000 if variant.task_type.numeric else 200)
    )
    study.file = file.model_copy(update={"trials": top["trials"]})
    with path.open("x", encoding="utf-8") as output:
        output.write("\n".join(_lines(top, keys, variant)) + "\n")
    return (
        study,
        f"Chose {'regression' if variant.task_type.numeric else 'classification'} with `{variant.name}`: {reason}.",
    )


def _hold_numbers(files: Sequence[Cells], targets: Sequence[str]) -> tuple[bool, str]:
    """Whether the targets are quantities, and why. A few stray cells are errors in a numeric column."""
    measured = []
    for name in targets:
        labels = [label for cells in files for label in cells.labels(name) if label]
        numbers = [label for label in labels if re.fullmatch(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?", label)]
        if len(numbers) <= 0.8 * len(labels):
            return False, f"{name!r} holds labels"
        if any(re.fullmatch(r"0\d+", label) for label in labels):
            return False, f"{name!r} holds codes with leading zeros"
        values = np.concatenate([cells.numbers(name) for cells in files])
        distinct = np.unique(values[~np.isnan(values)])
        measured.append(len(distinct) > _FEW_INTEGERS or bool((distinct % 1).any()))
    if any(measured):
        return True, f"{targets[measured.index(True)]!r} holds numbers"
    return False, f"{targets[-1]!r} holds just {len(distinct)} different integers, which are taken as classes"


def _relative(pattern: str, folder: Path) -> str:
    path = Path(pattern).expanduser()
    return (path if path.is_absolute() else Path(os.path.relpath(path.resolve(), folder.resolve()))).as_posix()


def _lines(top: Mapping[str, Any], data: Mapping[str, Any], variant: Variant) -> Iterator[str]:
    def entries(table: Mapping[str, Any]) -> Iterator[str]:
        for key, value in table.items():
            yield f"{key} = {_toml(value)}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")

    yield "# A gramtune study. Paths are relative to this file."
    yield from entries(top)
    yield "\n[data]"
    yield from entries(data)
    yield from (hint for key, hint in _HINTS.items() if key not in data)
    if variant.broad_space:
        yield "\n[space]  # a table is a range, a list is a choice, one value fixes it"
        yield from entries(variant.broad_space)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(entry)}" for key, entry in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
