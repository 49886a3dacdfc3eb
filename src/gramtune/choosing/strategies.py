"""The ways in which the part of a batch that is not random is picked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import probabilities
from gramtune.runtime.errors import InputError, quoted
from gramtune.tasks.labels import find_label

RANDOM_SHARE = 0.2
_CANDIDATES_PER_PICK = 4
_CANDIDATES_OF_A_FIRST_BATCH = 3000


@dataclass(frozen=True)
class Strategy:
    """The texts with the lowest `ranking` are the candidates, and the picks are those that best cover them.

    Attributes:
        description: says which texts are picked, for the user.
        ranking: gives a number for each text. Without it, the candidates are a random sample.
        reserved_share: the share of the pool that is never picked, so that the random rows of later batches can be
            drawn from texts of which no model has taken the hard ones.
    """

    description: str
    ranking: Callable[[Corpus], Array] | None
    candidates_per_pick: int = _CANDIDATES_PER_PICK
    fewest_candidates: int = 0
    reserved_share: float = RANDOM_SHARE


FIRST_BATCH = Strategy(
    "are spread over the kinds of text in the pool", ranking=None, fewest_candidates=_CANDIDATES_OF_A_FIRST_BATCH
)


def strategy_for(model: Ensemble, find: str | None) -> Strategy | None:
    """None for a model of numbers, where nothing has measured clearly better than random rows."""
    if find is not None:
        name, code = _class_to_find(model, find)
        ranking = partial(_negated_probabilities, model, name, code)
        # Screening must not hold back a text that it is looking for, so nothing is reserved.
        return Strategy(f"are the likeliest to be {find!r}", ranking, candidates_per_pick=1, reserved_share=0)
    if model.task.numeric:
        return None
    return Strategy("are a varied choice of those that the model is least sure of", partial(_sureness, model))


def _sureness(model: Ensemble, corpus: Corpus) -> Array:
    """The lead of the likeliest class over the next, in the least sure target. For sets, minus the labels' variance."""
    by_target = []
    for shares in _probabilities(model, corpus).values():
        if model.task.multilabel:
            by_target.append(-(shares * (1 - shares)).sum(axis=1))
        else:
            top_two = np.partition(shares, -2, axis=1)[:, -2:]
            by_target.append(top_two[:, 1] - top_two[:, 0])
    return np.asarray(np.min(by_target, axis=0))


def _negated_probabilities(model: Ensemble, name: str, code: int, corpus: Corpus) -> Array:
    return np.asarray(-_probabilities(model, corpus)[name][:, code])


def _probabilities(model: Ensemble, corpus: Corpus) -> dict[str, Array]:
    """By target. The scores of a model that is not calibrated are taken for logits, which is enough to rank texts."""
    prediction = model.predict(corpus)
    if prediction.probabilities:
        return prediction.probabilities
    return {name: probabilities(scores, not model.task.multilabel) for name, scores in prediction.scores.items()}


def _class_to_find(model: Ensemble, find: str) -> tuple[str, int]:
    """The target and the code of a label, which may be written as TARGET=LABEL."""
    task = model.task
    if task.numeric:
        raise InputError("--find takes a class, but the model predicts numbers. Leave it out.")
    found = []
    for name in task.targets:
        labels = task.class_labels(name)
        code = find_label(labels, find)
        if code is None:
            code = find_label(labels, find.removeprefix(f"{name}="))
        if code is not None:
            found.append((name, code))
    if not found:
        known = [label for name in task.targets for label in task.class_labels(name)]
        raise InputError(f"--find is {find!r}, but the model has no such class. Name one of {quoted(known)}.")
    if len(found) > 1:
        choices = [f"{name}={find}" for name, _ in found]
        raise InputError(f"Several targets have the class {find!r}. Give --find one of {quoted(choices)}.")
    return found[0]
