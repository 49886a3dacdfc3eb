"""The arguments of `fit` as the tables and `[data]` keys of a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas
from sklearn.utils.validation import check_consistent_length, column_or_1d

from gramtune.data.readers.records import in_pandas
from gramtune.estimators.inputs import table_of, text_columns, texts_in, unused_name, weights_of
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, quoted


def study_tables(
    inputs: Sequence[Any],
    targets: Sequence[Mapping[str, Array]],
    named_text: str | Sequence[str] | None,
    sample_weight: Any,
    groups: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The DataFrames by split, and the `[data]` keys that name their columns.

    `inputs` and `targets` are those to train on, and then those to validate on if there are any.
    """
    table = table_of(inputs[0])
    if len(table) < 2:
        raise InputError(f"`X` has {len(table)} sample(s), and a search needs several.")
    text = text_columns(table, named_text)
    frames = {"train": columns_of(table, list(table), text)}
    if len(inputs) > 1:
        if groups is not None:
            raise InputError(
                "Both `groups` and a validation set were given. `groups` only keep rows in one fold, and with a "
                "validation set there are no folds. Leave one of them out."
            )
        frames["dev"] = columns_of(table_of(inputs[1]), list(table), text)

    keys: dict[str, Any] = {"text": text, "features": [name for name in table if name not in text], "targets": []}
    for name in targets[0]:
        keys["targets"].append(_add_column(frames, name, [part[name] for part in targets]))
    if groups is not None:
        codes, _ = pandas.factorize(column_or_1d(in_pandas(groups)), use_na_sentinel=False)
        keys["group"] = _add_column(frames, "group", [codes])
    if sample_weight is not None:
        weights = [weights_of(sample_weight, table)]
        if "dev" in frames:
            weights.append(np.full(len(frames["dev"]), weights[0].mean()))
        keys["weight"] = _add_column(frames, "weight", weights)
    return frames, keys


def _add_column(frames: Mapping[str, Any], wanted_name: str, columns: Sequence[Any]) -> str:
    """Add one of the `columns` to each frame. Returns their name, which is one that `X` does not use."""
    name = unused_name(wanted_name, frames["train"])
    for frame, column in zip(frames.values(), columns, strict=True):
        check_consistent_length(frame, column)
        frame[name] = column
    return name


def columns_of(table: Any, names: Sequence[str], text: Sequence[str]) -> Any:
    """A DataFrame of the named columns. Where one column is wanted and one is given, its name does not matter."""
    if len(names) == table.shape[1] == 1:
        table = table.set_axis(names, axis=1)
    lacking = [name for name in names if name not in table]
    if lacking:
        raise InputError(f"The model reads the columns {quoted(names)}, and this table lacks {quoted(lacking)}.")
    columns = {}
    for name in names:
        columns[name] = pandas.Series(texts_in(table[name]), dtype=object) if name in text else table[name]
    return pandas.DataFrame(columns)
