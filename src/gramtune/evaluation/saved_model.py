"""`gramtune evaluate`: a saved model's scores on a labelled file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.documents import to_corpus, wanted_columns
from gramtune.data.picks import without_picked_rows
from gramtune.data.spellings import respelled
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.scores import Intervals
from gramtune.inference.inputs import InputFile, open_input
from gramtune.metrics.registry import METRICS
from gramtune.model.file.archive import load_model
from gramtune.model.file.info import ModelInfo
from gramtune.model.seen import share_seen
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.runtime.errors import InputError, warn
from gramtune.runtime.familiarity import warn_of_unfamiliar_texts
from gramtune.tasks.base import Task
from gramtune.tasks.checks import scoring_warnings
from gramtune.tasks.promises import Outcome, failures


class FileScores(NamedTuple):
    """What `gramtune evaluate` prints. `outcomes` say whether the model meets its `require`."""

    task: Task
    scores: Intervals
    outcomes: list[Outcome]

    def to_json(self) -> dict[str, Any]:
        """By target, each metric's interval, and under the key `require` any outcomes."""
        content: dict[str, Any] = {}
        for target, by_metric in self.scores.items():
            content[target] = {metric: asdict(interval) for metric, interval in by_metric.items()}
        for outcome in self.outcomes:
            content[outcome.target].setdefault("require", []).append(asdict(outcome))
        return content


def evaluate_file(model_path: Path, source: InputFile) -> FileScores:
    model, info = load_model(model_path)
    corpus = labelled_corpus(source, model.task, info)
    warn_of_wordless_texts(corpus, model.stop_words, "The model")
    seen = share_seen(info.sketch, corpus)
    if seen:
        warn(f"The model was trained on about {seen:.0%} of these texts, so the scores say little about new ones.")

    evaluation = Evaluation(model.task, corpus, model.predict(corpus))
    warn_of_unfamiliar_texts(evaluation.prediction.unfamiliar, len(corpus))
    outcomes = evaluation.outcomes(model.steps.promises)
    for warning in failures(outcomes, "these texts"):
        warn(warning)
    return FileScores(model.task, evaluation.scores(METRICS.get(info.metric)), outcomes)


def labelled_corpus(source: InputFile, task: Task, info: ModelInfo) -> Corpus:
    """The file's documents as a model reads them, with the labels in the model's spellings."""
    with open_input(source, info, labelled=True) as (opened, data):
        required, optional = wanted_columns(data, tuning=False)
        cells = Cells.read(opened.table(), required + data.targets, optional)
    corpus = to_corpus([cells], data, numeric=task.numeric, tuning=True)
    corpus = without_picked_rows(corpus, cells.table.name)
    if not corpus:
        raise InputError(
            f"A model picked every row of {cells.table.name}, so scores on them would be distorted. Score on rows "
            "that were drawn at random."
        )
    corpus = respelled(corpus, {name: task.class_labels(name) for name in task.targets})
    for warning in scoring_warnings(task, corpus):
        warn(warning)
    return corpus
