"""Writing the draft of a result's folder. `publish` later puts all drafts in place together."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from gramtune.data.readers import germeval
from gramtune.data.writing import spreadsheet_safe, write_table
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.examples import unquoting_id
from gramtune.evaluation.mistakes import find_suspects
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import Intervals
from gramtune.evaluation.stored_test import STORED_TEST_FILE, StoredTest, checksums_of, save_stored_test
from gramtune.files import Replacement, json_text, write_text
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, TRAINING_DATA_FILE, save_model
from gramtune.model.file.info import ModelInfo
from gramtune.model.seen import sketch_of
from gramtune.report.data import ReportData
from gramtune.report.quotes import ERRORS_FILE
from gramtune.runtime.arrays import objects
from gramtune.search.definition import VariantSearch, digest
from gramtune.search.record import SearchRecord
from gramtune.studyfile.schema import Data, Format
from gramtune.tasks.base import Task
from gramtune.tasks.columns import ColumnOptions
from gramtune.tasks.labels import LabelTask

EXPORT_FILE = "export.gramtune"
OUTDATED_FILE = "outdated.txt"
PREDICTIONS_FILE = "predictions.tsv"
_SUSPECTS_FILE = "suspects.tsv"
_SUBMISSION_FILE = "submission.tsv"
_MOST_PROBABILITY_COLUMNS = 200
_TOP_OF_MANY_CLASSES = 5
OWN_FILES = (PREDICTIONS_FILE, _SUSPECTS_FILE, STORED_TEST_FILE, TRAINING_DATA_FILE, OUTDATED_FILE)
"""The files that only some runs write, so that stale copies must be removed. Unknown files are the user's, and stay."""


def write_result(
    replacement: Replacement, folder: Path, evaluated: EvaluatedResult, report: ReportData, keys: Data
) -> None:
    fitted = evaluated.fitted
    task = evaluated.cv.task
    test = evaluated.cv.data.dataset.test
    info = model_info(fitted.result.main, keys, fitted.model, report.summary.scores.get("test"))
    options = _column_options(task, report.is_blend)
    has_submission = info.layout in germeval.FORMATS
    own_files = [*OWN_FILES, _SUBMISSION_FILE] if has_submission else list(OWN_FILES)

    with replacement.folder(folder, own_files) as draft:
        save_model(draft / MODEL_FILE, fitted.model, info)
        _write_cv_predictions(draft / "cv-predictions.tsv", evaluated, options)
        if test:
            table = task.tables.table(test, fitted.predictions["test"], options)
            write_table([table], draft / PREDICTIONS_FILE)
            if has_submission:
                write_text(draft / _SUBMISSION_FILE, germeval.submission(str(info.layout), table))
        if evaluated.main.on_test:
            save_stored_test(draft, _stored_test(evaluated, report))
        _write_errors(draft / ERRORS_FILE, evaluated.main, report.setup.quotes_texts)
        _write_suspects(draft / _SUSPECTS_FILE, evaluated.out_of_fold, report.setup.quotes_texts)
        _write_trials(draft / "trials.csv", report.searches)
        write_text(draft / "summary.json", json_text(report.summary.to_json(), indent=2) + "\n")
        replace(report, files=sorted(path.name for path in draft.iterdir())).save(draft)


def model_info(search: VariantSearch, keys: Data, model: Ensemble, test_scores: Intervals | None = None) -> ModelInfo:
    """What a model file says about the study that made it, and about the tables that it reads."""
    if not model.reads_dense_inputs:
        keys = keys.model_copy(update={"vectors": None, "features": []})
    layout: Format | None = None
    if keys.train and all(source.text for source in keys.train):
        layout = "text"
    elif keys.format in germeval.FORMATS:
        layout = keys.format
    scores = {}
    for target, by_metric in (test_scores or {}).items():
        scores[target] = {metric: asdict(interval) for metric, interval in by_metric.items()}
    return ModelInfo(
        name=search.name,
        metric=search.cv.metric.name,
        synthetic=search.synthetic,
        columns=keys,
        layout=layout,
        gramtune=version("gramtune"),
        sketch=sketch_of(search.cv.data.final_training),
        date=datetime.now(UTC).date().isoformat(),
        scores=json.loads(json_text(scores)),  # A score that is not defined becomes null.
    )


def _column_options(task: Task, is_blend: bool) -> ColumnOptions:
    """A blend's tables have its probabilities. Those of hundreds of classes would fill hundreds of megabytes."""
    if task.numeric or not is_blend:
        return ColumnOptions()
    if max(map(task.score_columns, task.output_names)) > _MOST_PROBABILITY_COLUMNS:
        return ColumnOptions(top=_TOP_OF_MANY_CLASSES, asked_for=False)
    return ColumnOptions(probabilities=True)


def _stored_test(evaluated: EvaluatedResult, report: ReportData) -> StoredTest:
    result = evaluated.fitted.result
    # The family is a digest of all that defines the result apart from its seed.
    seedless = {"seed": None, "fold_assignment": None}
    definitions = [[search.definition | seedless, search.variant.name] for search in result.searches]
    budgets = [[search.budget, search.raced, sorted(search.origins)] for search in report.searches]
    return StoredTest(
        evaluation=evaluated.main,
        checksums=checksums_of(evaluated.main.corpus),
        metric=evaluated.cv.metric.name,
        seed=evaluated.cv.seed,
        family=digest([result.name, definitions, budgets, report.provenance.settings_digest]),
        given_test=report.provenance.given_test,
    )


def _write_cv_predictions(path: Path, evaluated: EvaluatedResult, options: ColumnOptions) -> None:
    tables = evaluated.cv.task.tables
    corpus = evaluated.out_of_fold.corpus
    folds = evaluated.cv.data.folds
    columns = {"id": corpus.ids, "fold": folds[folds >= 0] if corpus.fold_names is None else corpus.fold_names}
    for name, cells in tables.gold_cells(corpus).items():
        columns[f"gold_{name}"] = cells
    write_table([columns | tables.columns(evaluated.out_of_fold.prediction, options)], path)


def _write_errors(path: Path, evaluation: Evaluation, quote_texts: bool) -> None:
    is_numeric = evaluation.task.numeric
    rows = []
    for target, mistakes in evaluation.mistakes.items():
        for mistake in mistakes:
            cells = [*_id_and_text(evaluation, mistake.row, quote_texts), mistake.gold, mistake.predicted]
            if is_numeric:
                rows.append([*cells, "", target, mistake.size * mistake.signs[0]])
            else:
                rows.append([*cells, mistake.size, target])
    header = ["id", "text", "gold", "prediction", "confidence", "target"]
    _write_for_spreadsheets(path, [*header, "error"] if is_numeric else header, rows)


def _write_suspects(path: Path, out_of_fold: Evaluation, quote_texts: bool) -> None:
    """Numbers have no such file."""
    if not isinstance(out_of_fold.task, LabelTask):
        return
    rows = []
    for row, *cells in find_suspects(out_of_fold.task, out_of_fold.corpus, out_of_fold.prediction):
        rows.append([*_id_and_text(out_of_fold, row, quote_texts), *cells])
    header = ["id", "text", "label", "likelier", "label_probability", "likelier_probability", "target"]
    _write_for_spreadsheets(path, header, rows)


def _id_and_text(evaluation: Evaluation, row: int, quote_texts: bool) -> tuple[str, str]:
    corpus = evaluation.corpus
    if quote_texts:
        return corpus.ids[row], "\n".join(corpus.parts[row])
    return unquoting_id(corpus, row), ""


def _write_for_spreadsheets(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Write a table that people open in a spreadsheet, which must not take any cell for a formula."""
    columns = {}
    for place, title in enumerate(header):
        cells = [row[place] for row in rows]
        columns[title] = objects(spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in cells)
    write_table([columns], path)


def _write_trials(path: Path, searches: Sequence[SearchRecord]) -> None:
    trials = [(search.name, trial) for search in searches for trial in search.trials]
    empty_parameters = dict.fromkeys(name for _, trial in trials for name in trial.params)
    rows = []
    for study, trial in trials:
        row = {"study": study, "slot": trial.slot, "score": trial.score, **empty_parameters, **trial.params}
        row |= {f"fold_{fold}": score for fold, score in enumerate(trial.fold_scores)}
        row |= {"converged": trial.converged, "seconds": trial.seconds}
        rows.append(row)
    write_table([{key: objects(row[key] for row in rows) for key in rows[0]}], path)
