"""Stage four: write the draft of a result's folder."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from gramtune.data.cells import objects
from gramtune.data.readers import germeval
from gramtune.data.writing import write_table
from gramtune.files import Replacement, json_text, write_text
from gramtune.model.file.archive import save_model
from gramtune.model.file.fields import ModelInfo
from gramtune.report.data import ReportData
from gramtune.report.mistakes import error_columns, find_mistakes
from gramtune.report.scored_test import SCORED_TEST_FILE, ScoredTest, save_scored_test
from gramtune.results.evaluate import main_predictions
from gramtune.results.fit import Fitted, Result
from gramtune.search.definition import digest
from gramtune.search.variant_search import VariantSearch
from gramtune.studyfile.schema import Data, Format
from gramtune.tasks.columns import ColumnOptions, gold_columns, prediction_columns, prediction_table

MODEL_FILE, EXPORT_FILE = "model.gramtune", "export.gramtune"
_SUBMISSION = "submission.tsv"
# Not every run writes these, so stale copies must be removed. Only older versions wrote .findings.json.
_OPTIONAL_FILES = ("predictions.tsv", SCORED_TEST_FILE, ".findings.json")


def write(
    replacement: Replacement, folder: Path, result: Result, fitted: Fitted, report: ReportData, keys: Data
) -> None:
    cv, info = result.leader.cv, model_info(result.leader, keys, fitted.ensemble.reads_side_inputs)
    data, task, corpus, test = cv.data, cv.task, cv.data.validated, cv.data.dataset.test
    options = ColumnOptions(probabilities=result.is_blend and not task.numeric)
    submits = info.layout in germeval.FORMATS
    with replacement.folder(folder, [*_OPTIONAL_FILES, *[_SUBMISSION] * submits]) as draft:
        save_model(draft / MODEL_FILE, fitted.ensemble, info)
        folds = corpus.extras.get("fold", data.folds[data.folds >= 0])
        known = {"id": corpus.ids, "fold": folds} | gold_columns(task, corpus)
        write_table([known | prediction_columns(task, fitted.out_of_fold, options)], draft / "cv-predictions.tsv")
        if test:
            table = prediction_table(task, test, fitted.predictions["test"], options)
            write_table([table], draft / "predictions.tsv")
            if submits:
                write_text(draft / _SUBMISSION, germeval.submission(str(info.layout), table))
        if test and test.targets:
            family, predicted = _digest_without_seed(result, report), fitted.predictions["test"]
            save_scored_test(
                draft,
                ScoredTest(task, cv.metric.name, test, predicted, cv.seed, family, report.provenance.given_test),
            )
        scored, predicted, _ = main_predictions(result, fitted)
        errors = error_columns(task, scored, find_mistakes(task, scored, predicted), report.setup.quotes_texts)
        write_table([errors], draft / "errors.tsv")
        _write_trials(report, draft / "trials.csv")
        write_text(draft / "summary.json", json_text(report.summary.to_json(), indent=2) + "\n")
        replace(report, files=sorted(path.name for path in draft.iterdir())).save(draft)


def model_info(search: VariantSearch, keys: Data, reads_side_inputs: bool) -> ModelInfo:
    if not reads_side_inputs:
        keys = keys.model_copy(update={"vectors": None, "features": []})
    layout: Format | None = keys.format if keys.format in germeval.FORMATS else None
    layout = "text" if keys.train and all(source.text for source in keys.train) else layout
    return ModelInfo(search.name, search.cv.metric.name, search.synthetic, keys, layout, version("gramtune"))


def _digest_without_seed(result: Result, report: ReportData) -> str:
    """Equal for two results of which one repeats the other with another seed."""
    definitions = [
        [
            {key: value for key, value in search.definition.items() if key not in ("seed", "fold_assignment")},
            search.variant.name,
        ]
        for search in (selection.search for selection in result.selections)
    ]
    searches = [[search.budget, search.raced, sorted(search.origins)] for search in report.searches]
    return digest([result.name, definitions, searches, report.provenance.settings_digest])


def _write_trials(report: ReportData, path: Path) -> None:
    parameters = dict.fromkeys(name for search in report.searches for name in search.trials[0].params)
    rows = [
        {"study": search.name, "slot": trial.slot, "score": trial.score, **parameters, **trial.params}
        | {f"fold_{fold}": score for fold, score in enumerate(trial.fold_scores)}
        | {"converged": trial.converged, "seconds": trial.seconds}
        for search in report.searches
        for trial in search.trials
    ]
    write_table([{key: objects(row[key] for row in rows) for key in rows[0]}], path)
