"""A loaded model's `classes` and `info`, which are the same in gramtune and in gramtune_runtime."""

import zipfile
from collections.abc import Iterable

import numpy as np

from .errors import InputError, quoted, warn
from .file.container import Json, digest_of
from .labels import Labels
from .steps import Weights


def classes_of(labels: Labels, member_weights: Iterable[Weights]) -> dict[str, list[str]]:
    """The labels of each target that the members predict, in the order of `predict_proba`. A number has none."""
    weighted = [name for weights in member_weights for name in weights]
    targets = {name: np.zeros(0) for name in [*labels.targets, *weighted] if name in weighted}
    classes = {}
    for name in labels.with_derived_targets(targets):
        by_code = labels.class_labels(name)
        classes[name] = [by_code[code] for code in labels.codes_in_order(name)]
    return classes


def info_of(archive: zipfile.ZipFile, header: Json) -> Json:
    """Where the model in the archive came from. The header must be upgraded."""
    about = header["about"]
    return {
        "name": about["name"],
        "version": about["gramtune"],
        "date": about["date"],
        "scores": about["scores"],
        "digest": digest_of(archive),
    }


def chosen_target(labels: Labels, target: str | None) -> str:
    """The target that `predict_proba` is asked for. Only a model with one target needs no name."""
    if target not in labels.targets and (target is not None or len(labels.targets) > 1):
        raise InputError(f"The model's targets are {quoted(labels.targets)}. Set `target` to one of them.")
    return target or labels.targets[0]


def warn_if_synthetic(header: Json) -> None:
    if header["about"]["synthetic"]:
        warn("This model was fitted on SYNTHETIC data, so its predictions say nothing about real texts.")
