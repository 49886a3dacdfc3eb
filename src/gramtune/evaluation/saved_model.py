"""`gramtune evaluate`: a saved model's scores on a labelled file."""

from pathlib import Path

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.documents import to_corpus, wanted_columns
from gramtune.data.spellings import respelled
from gramtune.errors import warn
from gramtune.inference.inputs import InputFile, open_input
from gramtune.metrics.registry import METRICS
from gramtune.model.file.archive import load_model
from gramtune.model.file.info import ModelInfo
from gramtune.model.seen import share_seen
from gramtune.ngrams.words import warn_of_wordless_texts
from gramtune.tasks.base import Task
from gramtune.tasks.checks import scoring_warnings
from gramtune.tasks.promises import Outcome, failures, outcomes
from gramtune.tasks.scoring import Intervals, estimate_all


def evaluate_file(model: Path, source: InputFile) -> tuple[Intervals, list[Outcome], Task]:
    predictor, info = load_model(model)
    task = predictor.task
    corpus = labelled_corpus(source, predictor.task, info)
    warn_of_wordless_texts(corpus, predictor.stop_words, "The model")
    if share := share_seen(info.sketch, corpus):
        warn(f"The model was trained on about {share:.0%} of these texts, so the scores say little about new ones.")
    prediction = predictor.predict(corpus)
    required = outcomes(task, corpus, prediction, predictor.steps.promises)
    for warning in failures(required, "these texts"):
        warn(warning)
    return estimate_all(task, corpus, prediction, METRICS.get(info.metric)), required, task


def labelled_corpus(source: InputFile, task: Task, info: ModelInfo) -> Corpus:
    """The file's documents as a model reads them, with the labels in its spellings."""
    with open_input(source, info, labelled=True) as (opened, data):
        required, optional = wanted_columns(data, tuning=False)
        cells = Cells.read(opened.table(), required + data.targets, optional)
    corpus = to_corpus([cells], data, numeric=task.numeric, tuning=True)
    corpus = respelled(corpus, {name: task.class_labels(name) for name in task.targets})
    for warning in scoring_warnings(task, corpus):
        warn(warning)
    return corpus
