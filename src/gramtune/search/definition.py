"""What a study remembers of its problem, so that it never mixes trials that cannot be compared."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from gramtune.arrays import Array
from gramtune.studyfile.space import space_from_json, space_to_json
from gramtune.variants.contract import Problem

FORMAT_VERSION = 1
_DIGESTED = {
    "texts": "the texts",
    "target_values": "the targets' values",
    "selected": "the selected rows",
    "groups": "the groups",
    "fold_assignment": "the rows' folds",
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def define(problem: Problem) -> dict[str, Any]:
    """Plain JSON. It depends on what was read, not on where or how it was saved."""
    corpus, task = problem.corpus, problem.task
    columns: dict[str, Array] = corpus.targets if task.numeric or task.labels_keep_case else task.gold(corpus)
    return {
        "format_version": FORMAT_VERSION,
        "documents": len(corpus),
        "targets": task.targets,
        "texts": digest(corpus.parts.tolist()),
        "target_values": digest([columns[name].tolist() for name in task.targets]),
        "selected": digest(task.sampling_strata(corpus).tolist()),
        "groups": digest(corpus.groups.tolist()),
        "folds": problem.fold_count,
        "fold_assignment": digest(problem.folds.tolist()),
        "metric": problem.metric,
        "seed": problem.seed,
        "space": space_to_json(problem.space),
        **task.identity(),
    }


def fingerprint(definition: Mapping[str, Any]) -> str:
    """Of the tuning rows alone."""
    return digest([definition[key] for key in ("texts", "target_values", "selected")])


def differences(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    found = list(_differences(stored, current))
    if stored.get("seed") != current["seed"]:  # it draws the holdout, so the tuning rows may differ for no other reason
        found = [(key, change) for key, change in found if key not in (*_DIGESTED, "documents")]
    # Nearly any other change moves the folds too.
    return [change for key, change in found if key != "fold_assignment" or len(found) == 1]


def _differences(stored: Mapping[str, Any], current: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, now in current.items():
        before = stored.get(key)
        if key == "space":
            old, new = space_from_json(before or {}), space_from_json(now)
            for name in old | new:
                if old.get(name) != new.get(name):
                    yield key, f"`space.{name}` was {old.get(name)} and is now {new.get(name)}"
        elif before != now:
            yield (key, f"{_DIGESTED[key]} differ" if key in _DIGESTED else f"`{key}` was {before} and is now {now}")
