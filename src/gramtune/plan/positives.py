"""Which of a target's two classes is the positive class, where the study file leaves that open."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.model.file.archive import MODEL_FILE, load_model
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, warn
from gramtune.studyfile.schema import Data
from gramtune.tasks.detection import importance_weights
from gramtune.tasks.labels import evident_positive, find_label


def positive_labels(settings: Settings, tuning: Corpus, is_refit: bool) -> dict[str, str]:
    """The positive label of each target with two classes. A target that is left out gets its task's own default.

    The class that `positive` names comes first. A refit keeps the previous model's class, even if that is no longer
    the rarer class, or has been renamed.
    """
    keys = settings.file.data
    positives = {}
    for name, labels in _binary_targets(tuning, keys).items():
        code = find_label(labels, keys.positive) if keys.positive else None
        if code is None and is_refit:
            code = _code_of_previous_positive(settings, name, labels)
        if code is None and settings.defaults.get("rarer_class_is_positive"):
            code = evident_positive(labels)
            if code is None:
                code = _rarer_code(tuning, name, labels, keys.selected_share)
        if code is not None:
            positives[name] = labels[code]
    return positives


def with_renamed_positive(settings: Settings, tuning: Corpus, positives: Mapping[str, str]) -> Data:
    """The `[data]` keys of a refit. If the class that `positive` names has been renamed, they have its new name."""
    keys = settings.file.data
    if not (keys.positive and positives):
        return keys
    labels = [label for cells in tuning.targets.values() for label in set(cells)]
    if find_label(labels, keys.positive) is not None:
        return keys
    for definition in settings.stored_definitions.values():
        for name, searched_label in definition.get("positive", {}).items():
            if searched_label == keys.positive and name in positives:
                warn(
                    f"No row has the `positive` class {keys.positive!r} any more, so {positives[name]!r} takes its "
                    "place. Update `positive` under [data]."
                )
                return keys.model_copy(update={"positive": positives[name]})
    return keys


def _binary_targets(tuning: Corpus, keys: Data) -> dict[str, list[str]]:
    """The two labels of each target that has two, the lower in its order or in the alphabet first."""
    if keys.multilabel:
        return {}
    targets = {}
    for name, cells in tuning.targets.items():
        labels = sorted(set(cells))
        if len(labels) == 2:
            targets[name] = sorted(labels, key=tuning.orders.get(name, labels).index)
    return targets


def _rarer_code(tuning: Corpus, name: str, labels: list[str], selected_share: float | None) -> int:
    """Of two classes that are equally common, the second. The rows of a biased sample count as in the population."""
    counts = np.ones(len(tuning))
    if selected_share and tuning.selected is not None:
        counts = importance_weights(tuning.selected, selected_share)
    if tuning.is_random.any():
        counts = counts * tuning.is_random
    is_first = tuning.targets[name] == labels[0]
    return 0 if counts[is_first].sum() < counts[~is_first].sum() else 1


def _code_of_previous_positive(settings: Settings, name: str, labels: list[str]) -> int | None:
    previous = _previous_classes(settings, name)
    if previous is None:
        return None
    negative, positive = previous
    if positive in labels:
        return labels.index(positive)
    if negative in labels:
        return 1 - labels.index(negative)
    return None


def _previous_classes(settings: Settings, name: str) -> tuple[str, str] | None:
    """The negative and the positive label of the target in the study's latest model that has two classes for it."""
    paths = sorted(settings.outputs.glob(f"[!.]*/{MODEL_FILE}"), key=lambda path: -path.stat().st_mtime_ns)
    for path in paths:
        with suppress(InputError, OSError):
            task = load_model(path)[0].task
            if name in task.positive_labels and len(task.class_labels(name)) == 2:
                positive = task.positive_labels[name]
                (negative,) = set(task.class_labels(name)) - {positive}
                return negative, positive
    return None
