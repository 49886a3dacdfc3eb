"""`LinearSVC`'s one-vs-rest problems, in the form that the SVM solvers take. Each binary problem is one lane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.studyfile.space import Choice, Parameter, Params
from gramtune.tasks.classification import joint
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import LinearModel
from gramtune.variants.member import ABSENT_MARGIN

CLASS_WEIGHT = Parameter(Choice(("none",)), allowed=("none", "balanced"))
_CONFIDENT_MARGIN = 0.1


class Lanes(NamedTuple):
    """Binary problems on the same rows."""

    costs: Array  # (rows, lanes) each row's C, with the sign of its side; 0 leaves the row out
    constants: Array  # (lanes,) the margin of a lane whose rows are all on one side, and 0 for the others


class OneVsRest(NamedTuple):
    """The classes of a training set. Two classes have one lane, the second's."""

    classes: Array  # (classes, targets) the codes of each class: the combinations that occur, sorted, or every label
    in_class: Array  # (rows, lanes) the training rows of each lane's class
    exclusive: bool  # whether each row has exactly one class

    @classmethod
    def of(cls, train: TrainSet, targets: Sequence[str]) -> "OneVsRest":
        marks = train.gold[targets[0]]
        if marks.ndim == 2:
            return cls(np.arange(marks.shape[1])[:, None], marks & train.rows[:, None], exclusive=False)
        columns = [train.gold[name][train.rows] for name in targets]
        labels = np.full(len(train.rows), -1)
        _, firsts, labels[train.rows] = np.unique(joint(columns), return_index=True, return_inverse=True)
        lane_codes = [1] if len(firsts) == 2 else np.arange(len(firsts))
        return cls(np.column_stack(columns)[firsts], labels[:, None] == lane_codes, exclusive=True)

    def lanes(self, sample_weight: Array, params: Params, separate: bool = False) -> Lanes:
        """The lanes of the rows whose `sample_weight` is above 0.

        With `separate`, each lane is weighted as a binary `LinearSVC` of its own would be.
        """
        training = sample_weight > 0
        sizes = self.in_class[training].sum(axis=0)
        two_sided = (sizes > 0) & (sizes < training.sum())
        positive_weight = negative_weight = np.ones(len(sizes))
        if params["class_weight"] == "balanced":
            total = sample_weight.sum()
            present = np.count_nonzero(sizes)
            inside = np.where(two_sided, np.einsum("i,ij->j", sample_weight, self.in_class), total / 2)
            if separate or not self.exclusive or present <= 2:
                positive_weight = total / (2 * inside)
                negative_weight = total / (2 * (total - inside))
            else:  # Among three or more classes, liblinear weights the positive side alone.
                positive_weight = total / (present * inside)
        positive_costs = (params["C"] * positive_weight * two_sided).astype(np.float32)
        negative_costs = (params["C"] * -negative_weight * two_sided).astype(np.float32)
        costs = np.where(self.in_class, positive_costs, negative_costs) * sample_weight.astype(np.float32)[:, None]
        one_sided_margins = np.where(sizes > 0, -ABSENT_MARGIN, ABSENT_MARGIN)
        return Lanes(costs, np.where(two_sided, 0, one_sided_margins))

    def by_class(self, by_lane: Array) -> Array:
        """One column for each class. Of two classes, the first has the negated values of the second."""
        return np.concatenate([-by_lane, by_lane], axis=-1) if len(self.classes) > by_lane.shape[-1] else by_lane


def margins_of_every_class(margins: Array, codes: Array, classes: int) -> Array:
    """From one column of margins for each of the `codes` that training has, to one for each class in order."""
    if len(codes) == classes:
        return margins
    widened = np.full((len(margins), classes), ABSENT_MARGIN, margins.dtype)
    widened[:, codes] = margins
    return widened


def model_of_every_class(model: LinearModel, codes: Array, classes: int) -> LinearModel:
    """The model whose outputs are the `margins_of_every_class`."""
    if len(codes) == classes:
        return model
    weights = np.zeros((len(model.weights), classes), model.weights.dtype)
    weights[:, codes] = model.weights
    return LinearModel(weights, margins_of_every_class(model.intercepts[None], codes, classes)[0])


def is_confident(margins: Array) -> Array:
    """The mask of the rows for which exactly one class has a positive margin, and not a tiny one."""
    claimed: Array = ((margins > 0).sum(axis=1) == 1) & (margins.max(axis=1) >= _CONFIDENT_MARGIN)
    return claimed
