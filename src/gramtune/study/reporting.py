"""Stage four: set a result beside simpler models, and gather the data of its report."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gramtune.evaluation.analysis import NGRAMS_PER_SIDE, Predicted, analyse, scores_by_period
from gramtune.evaluation.artefacts import artefact_warnings
from gramtune.evaluation.baselines import Baseline, constant_baseline
from gramtune.evaluation.learning_curve import learning_curves
from gramtune.evaluation.mistakes import find_mistakes, mistake_table
from gramtune.evaluation.ngrams import commonness_test
from gramtune.evaluation.precision_recall import target_trades
from gramtune.evaluation.summary import BaselineScore, Summary
from gramtune.metrics.bootstrap import Estimate, paired_difference
from gramtune.model.explanation import strongest
from gramtune.report.advice import result_warnings
from gramtune.report.data import Provenance, ReportData
from gramtune.report.edges import wider_ranges
from gramtune.report.setup import Setup
from gramtune.studyfile.schema import StudyFile
from gramtune.tasks.scoring import estimate_metric
from gramtune.training.fit import FittedResult
from gramtune.variants.cross_validation import CrossValidation


def main_predictions(fitted: FittedResult) -> Predicted:
    """The predictions that the report looks at closely: of the test set if it is labelled."""
    data = fitted.result.main.cv.data
    if data.dataset.test and data.dataset.test.targets:
        return Predicted(data.dataset.test, fitted.predictions["test"], on_test=True)
    return Predicted(data.validated, fitted.out_of_fold, on_test=False)


def evaluate(
    fitted: FittedResult, summary: Summary, file: StudyFile, provenance: Provenance, untuned: Baseline
) -> ReportData:
    result = fitted.result
    model = fitted.model
    cv = fitted.result.main.cv
    main = main_predictions(fitted)
    task = cv.task
    metric = cv.metric
    test = cv.data.dataset.test
    estimates = estimate_metric(task, main.corpus, main.prediction, metric)
    constant = constant_baseline(task, cv.data.final_training, metric, len(main.corpus))
    baselines = {"untuned": untuned, "constant": constant}
    if main.on_test and fitted.best_member:
        baselines = {"best-member": Baseline("its best member", fitted.best_member)} | baselines

    is_common = commonness_test(model, cv.corpus)
    evidence = [part.only(is_common) for part in strongest(model, NGRAMS_PER_SIDE)]
    mistakes = {
        name: mistake_table(model, main.corpus, name, of_target, is_common if file.quote_texts else None)
        for name, of_target in find_mistakes(task, main.corpus, main.prediction).items()
    }
    held_out = fitted.required.prediction if fitted.required else fitted.out_of_fold
    out_of_fold = Predicted(cv.data.validated, held_out, on_test=False)
    analysis = analyse(task, metric, main, out_of_fold, estimates, evidence, mistakes)
    analysis.audits.extend(scores_by_period(cv.data, metric, out_of_fold, main))
    records = []
    for selection in result.selections:
        for target, record in selection.records.items():
            record = replace(record, standard_error=analysis.standard_error(target.name))
            wider = list(wider_ranges(record, selection.search.variant.parameters))
            records.append(replace(record, wider_ranges=wider))

    summary = replace(
        summary,
        baselines=list(_baseline_scores(cv, main, estimates, baselines)),
        calibration_error={name: table.error for name, table in analysis.reliability.items() if main.on_test},
    )
    setup = Setup.of(file, result.main, result.searches, model, adapted=result.adapt is True)
    trades = target_trades(cv.data, model.steps, held_out, main.prediction if main.on_test else None)
    curves = learning_curves(cv, summary.cv)
    report = ReportData(summary, setup, records, analysis, provenance, trades, curves)
    artefacts = artefact_warnings(evidence, cv.corpus.texts, test.texts) if test else ()
    return replace(report, summary=replace(summary, warnings=[*summary.warnings, *artefacts, *result_warnings(report)]))


def _baseline_scores(
    cv: CrossValidation, main: Predicted, estimates: Mapping[str, Estimate], baselines: Mapping[str, Baseline]
) -> Iterator[BaselineScore]:
    split = "test" if main.on_test else "dev" if cv.data.on_dev else "out-of-fold"
    for kind, (title, prediction) in baselines.items():
        for target, theirs in estimate_metric(cv.task, main.corpus, prediction, cv.metric).items():
            ours = estimates[target]
            difference = paired_difference(ours, theirs)
            yield BaselineScore(kind, title, split, target, theirs.interval, ours.interval, difference)
