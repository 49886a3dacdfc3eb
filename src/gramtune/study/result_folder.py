"""Stage five: write the draft of a result's folder."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from gramtune.data.cells import objects
from gramtune.data.readers import germeval
from gramtune.data.writing import write_table
from gramtune.evaluation.mistakes import ERRORS_FILE, SUSPECTS_FILE, error_columns, find_mistakes, suspect_columns
from gramtune.evaluation.stored_test import SCORED_TEST_FILE, ScoredTest, save_scored_test
from gramtune.files import Replacement, json_text, write_text
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, TRAINING_DATA_FILE, save_model
from gramtune.model.file.info import ModelInfo
from gramtune.model.seen import sketch_of
from gramtune.report.data import ReportData
from gramtune.search.definition import VariantSearch, digest
from gramtune.study.reporting import main_predictions
from gramtune.studyfile.schema import Data, Format
from gramtune.tasks.columns import ColumnOptions
from gramtune.tasks.labels import LabelTask
from gramtune.training.fit import FittedResult
from gramtune.training.recipe import Result

EXPORT_FILE = "export.gramtune"
OUTDATED_FILE = "outdated.txt"
_SUBMISSION = "submission.tsv"
# Not every run writes these, so stale copies must be removed. Any other file in a result's folder is the user's.
OWN_FILES = ("predictions.tsv", SUSPECTS_FILE, SCORED_TEST_FILE, TRAINING_DATA_FILE, OUTDATED_FILE)


def write(replacement: Replacement, folder: Path, fitted: FittedResult, report: ReportData, keys: Data) -> None:
    cv = fitted.result.main.cv
    info = model_info(fitted.result.main, keys, fitted.model)
    data = cv.data
    task = cv.task
    corpus = cv.data.validated
    test = cv.data.dataset.test
    options = ColumnOptions(probabilities=report.is_blend and not task.numeric)
    submission = [_SUBMISSION] if info.layout in germeval.FORMATS else []
    with replacement.folder(folder, [*OWN_FILES, *submission]) as draft:
        save_model(draft / MODEL_FILE, fitted.model, info)
        folds = data.folds[data.folds >= 0] if corpus.fold_names is None else corpus.fold_names
        known = {"id": corpus.ids, "fold": folds}
        known |= {f"gold_{name}": cells for name, cells in task.tables.gold_cells(corpus).items()}
        write_table([known | task.tables.columns(fitted.out_of_fold, options)], draft / "cv-predictions.tsv")
        if test:
            table = task.tables.table(test, fitted.predictions["test"], options)
            write_table([table], draft / "predictions.tsv")
            if submission:
                write_text(draft / _SUBMISSION, germeval.submission(str(info.layout), table))
        scored, predicted, on_test = main_predictions(fitted)
        if on_test:
            family = _digest_without_seed(fitted.result, report)
            given_test = report.provenance.given_test
            save_scored_test(draft, ScoredTest(task, cv.metric.name, scored, predicted, cv.seed, family, given_test))
        errors = error_columns(task, scored, find_mistakes(task, scored, predicted), report.setup.quotes_texts)
        write_table([errors], draft / ERRORS_FILE)
        if isinstance(task, LabelTask):
            suspects = suspect_columns(task, corpus, fitted.out_of_fold, report.setup.quotes_texts)
            write_table([suspects], draft / SUSPECTS_FILE)
        _write_trials(report, draft / "trials.csv")
        write_text(draft / "summary.json", json_text(report.summary.to_json(), indent=2) + "\n")
        replace(report, files=sorted(path.name for path in draft.iterdir())).save(draft)


def model_info(search: VariantSearch, keys: Data, model: Ensemble) -> ModelInfo:
    if not model.reads_dense_inputs:
        keys = keys.model_copy(update={"vectors": None, "features": []})
    layout: Format | None = keys.format if keys.format in germeval.FORMATS else None
    layout = "text" if keys.train and all(source.text for source in keys.train) else layout
    sketch = sketch_of(search.cv.data.final_training)
    return ModelInfo(search.name, search.cv.metric.name, search.synthetic, keys, layout, version("gramtune"), sketch)


def _digest_without_seed(result: Result, report: ReportData) -> str:
    """Equal for two results of which one repeats the other with another seed."""
    seedless = {"seed": None, "fold_assignment": None}
    definitions = [[search.definition | seedless, search.variant.name] for search in result.searches]
    searches = [[search.budget, search.raced, sorted(search.origins)] for search in report.searches]
    return digest([result.name, definitions, searches, report.provenance.settings_digest])


def _write_trials(report: ReportData, path: Path) -> None:
    parameters = dict.fromkeys(name for search in report.searches for trial in search.trials for name in trial.params)
    rows = [
        {"study": search.name, "slot": trial.slot, "score": trial.score, **parameters, **trial.params}
        | {f"fold_{fold}": score for fold, score in enumerate(trial.fold_scores)}
        | {"converged": trial.converged, "seconds": trial.seconds}
        for search in report.searches
        for trial in search.trials
    ]
    write_table([{key: objects(row[key] for row in rows) for key in rows[0]}], path)
