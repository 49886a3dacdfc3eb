"""Which documents a model gets wrong, and which gold labels may themselves be wrong."""

from typing import NamedTuple

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.labels import LabelTask
from gramtune.tasks.records import Mistake


class Suspect(NamedTuple):
    """A document whose gold label the model finds less probable than the label `likelier`."""

    row: int
    label: str
    likelier: str
    label_probability: float
    likelier_probability: float
    target: str


def find_mistakes(task: Task, corpus: Corpus, prediction: Prediction) -> dict[str, list[Mistake]]:
    """The mistakes by target, the largest first."""
    scoring = task.scoring
    mistakes = {}
    for name in task.output_names:
        scored = scoring.scored_set(corpus, name, prediction)
        of_target = [scoring.mistake(scored, row) for row in np.flatnonzero(scored.is_wrong).tolist()]
        mistakes[name] = sorted(of_target, key=lambda mistake: -mistake.size)
    return mistakes


def find_suspects(task: LabelTask, corpus: Corpus, out_of_fold: Prediction) -> list[Suspect]:
    """For each target in turn, the doubtful labels from the least probable up.

    If labels go wrong at random, the least probable label is the likeliest to be wrong.
    """
    suspects = []
    for name, labels in task.tables.gold_cells(corpus).items():
        likelier, label_probability, likelier_probability = task.tables.suspects(corpus, out_of_fold, name)
        rows = np.flatnonzero(label_probability < likelier_probability)
        for row in rows[np.argsort(label_probability[rows], kind="stable")].tolist():
            suspect = Suspect(
                row=row,
                label=str(labels[row]),
                likelier=str(likelier[row]),
                label_probability=float(label_probability[row]),
                likelier_probability=float(likelier_probability[row]),
                target=name,
            )
            suspects.append(suspect)
    return suspects
