"""Gathering all that the report shows of an evaluated result."""

from collections.abc import Sequence
from dataclasses import replace

from gramtune.evaluation.analysis import Analysis, analyse
from gramtune.evaluation.artefacts import artefact_warnings
from gramtune.evaluation.baselines import UntunedResults, alternative_scores, baseline_scores
from gramtune.evaluation.learning_curve import learning_curves
from gramtune.evaluation.ngrams import CANDIDATES_PER_SIDE, FEWEST_TEXTS, common_ngram_filter
from gramtune.evaluation.precision_recall import precision_recall_curves
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.summary import Summary
from gramtune.evaluation.whole_words import WholeWords
from gramtune.metrics.bootstrap import paired_difference
from gramtune.model.explanation import strongest
from gramtune.report.comparison import Comparison
from gramtune.report.data import Provenance, ReportData
from gramtune.report.edges import wider_ranges
from gramtune.report.setup import Setup
from gramtune.report.warnings import result_warnings
from gramtune.search.record import SearchRecord
from gramtune.studyfile.schema import StudyFile
from gramtune.training.distillation import Distilled
from gramtune.training.select import Selection


def report_data(
    evaluated: EvaluatedResult, summary: Summary, untuned: UntunedResults, file: StudyFile, provenance: Provenance
) -> ReportData:
    """The data of a result's report. Its summary gains the baselines, the calibration error and further warnings."""
    cv = evaluated.cv
    result = evaluated.fitted.result
    model = evaluated.fitted.model
    is_common = common_ngram_filter(model, cv.corpus, file.min_texts)
    strongest_ngrams = strongest(model, CANDIDATES_PER_SIDE, is_common)
    words = WholeWords(cv.data.final_training, max(file.min_texts, FEWEST_TEXTS))
    analysis = analyse(evaluated, strongest_ngrams, is_common if file.quote_texts else None, words)

    calibration_error = {}
    if analysis.on_test:
        calibration_error = {target: reliability.error for target, reliability in analysis.reliability.items()}
    baselines = baseline_scores(evaluated, untuned.prediction)
    summary = replace(summary, baselines=baselines, calibration_error=calibration_error)
    distilled_on = len(result.texts) if isinstance(result, Distilled) else 0
    usual = evaluated.without_require
    report = ReportData(
        summary=summary,
        setup=Setup.of(file, result.main, result.searches, model, result.adapt is True, distilled_on),
        searches=_search_records(result.selections, analysis),
        analysis=analysis,
        provenance=provenance,
        precision_recall=precision_recall_curves(evaluated),
        curves=learning_curves(cv, untuned.curve, summary.cv, evaluated.usual_out_of_fold) if untuned.curve else {},
        min_texts_costs=untuned.min_texts_costs,
        alternatives=alternative_scores(evaluated),
        outcomes_without_require=usual.outcomes(model.steps.promises) if usual else [],
    )

    warnings = list(summary.warnings)
    if cv.data.dataset.test:
        warnings += artefact_warnings(strongest_ngrams, cv.corpus.texts, cv.data.dataset.test.texts)
    warnings += result_warnings(report)
    return replace(report, summary=replace(summary, warnings=warnings))


def side_by_side(results: Sequence[ReportData]) -> list[Comparison]:
    """Set each result against the first that has the same metric, targets and test set. The blend comes first."""
    rows = []
    references: dict[tuple[str, ...], ReportData] = {}
    for result in sorted(results, key=lambda result: not result.is_blend):
        basis = (result.metric_title, result.setup.test_digest, *result.setup.report_targets)
        reference = references.setdefault(basis, result)
        for target in result.setup.report_targets:
            test_score = result.score("test", target)
            if test_score and reference is not result:
                difference = paired_difference(result.analysis.estimates[target], reference.analysis.estimates[target])
                rows.append(Comparison(result, target, test_score, reference, difference))
            else:
                rows.append(Comparison(result, target, test_score))
    return rows


def _search_records(selections: Sequence[Selection], analysis: Analysis) -> list[SearchRecord]:
    """The result's searches, each with the result's standard error and the ranges that are worth widening."""
    records = []
    for selection in selections:
        for target, record in selection.records.items():
            record = replace(record, standard_error=analysis.standard_error(target.name))
            wider = list(wider_ranges(record, selection.search.variant.parameters))
            records.append(replace(record, wider_ranges=wider))
    return records
