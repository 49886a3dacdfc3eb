"""The text of the study file that `init` writes, with remarks for the reader."""

from collections.abc import Mapping
from typing import Any

import tomlkit

from gramtune.data.dataset import FILE_KEYS

_REMARKS = {
    "validation": 'score trials by cross-validation ("folds"), or on the dev set ("dev")',
    "blend": "ship one small model: the weighted sum of the best trials' models",
    "holdout": "the share of rows that is held out as the test set",
    "combine": 'predict the targets\' sum ("sum"), or each target ("none")',
    "where": "only the rows with these values are read",
    "group": "rows that share a value stay in one fold",
    "positive": "the class that precision, recall and `require` refer to",
    "date": "every score is measured on rows later than those that the model learnt from",
}
_HINTS = {
    "group": 'group = ["author"]  # rows that share a value stay in one fold',
    "audit": 'audit = ["region"]  # the report shows the scores for each value of these columns',
}


def to_toml(study: Mapping[str, Any]) -> str:
    document = tomlkit.document().add(tomlkit.comment("A gramtune study. Paths are relative to this file."))
    _add_entries(document, {key: value for key, value in study.items() if key not in ("data", "space")})
    document.add(tomlkit.comment("time_limit = 300  # search for this many seconds, even if the score stops improving"))
    document.add("data", _data_table(study["data"]))
    document.add("space", _space_table(study["space"], study["variants"]))
    return tomlkit.dumps(document)


def _data_table(keys: Mapping[str, Any]) -> Any:
    entries = dict(keys)
    for key in (*FILE_KEYS, "text", "embeddings"):  # These mostly have one value, which needs no list.
        if isinstance(entries.get(key), list) and len(entries[key]) == 1:
            entries[key] = entries[key][0]
    table = tomlkit.table()
    _add_entries(table, entries)
    for key, hint in _HINTS.items():
        if key not in keys:
            table.add(tomlkit.comment(hint))
    return table


def _space_table(space: Mapping[str, Any], variants: list[str]) -> Any:
    table = tomlkit.table(is_super_table=False)
    table.comment("the search space: { low, high } is a range, a list is a choice, and a single value is fixed")
    _add_entries(table, {key: entry for key, entry in space.items() if key not in variants})
    for variant in variants:
        if variant in space:
            overrides = tomlkit.table()
            _add_entries(overrides, space[variant])
            table.add(variant, overrides)
    return table


def _add_entries(table: Any, entries: Mapping[str, Any]) -> None:
    for key, value in entries.items():
        item: Any
        if isinstance(value, dict):
            item = tomlkit.inline_table()
            item.update(value)
        else:
            item = tomlkit.item(value)
        if key in _REMARKS:
            item.comment(_REMARKS[key])
        table.add(key, item)
