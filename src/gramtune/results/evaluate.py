"""Stage three: score a fitted result, and gather the data for its summary and the report."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from statistics import fmean

from gramtune.console import ProgressBar
from gramtune.metrics.bootstrap import Estimate, paired_difference
from gramtune.model.explanation import strongest
from gramtune.report.analysis import NGRAMS_PER_SIDE, Predicted, analyse, class_scores
from gramtune.report.artefacts import artefact_warnings
from gramtune.report.data import Provenance, ReportData, SearchRecord
from gramtune.report.edges import wider_ranges
from gramtune.report.mistakes import find_mistakes, mistake_table
from gramtune.report.setup import Setup
from gramtune.report.summary import SUMMARY_VERSION, BaselineScore, CvScores, MemberSummary, Summary
from gramtune.results.baselines import Baseline, constant_baseline
from gramtune.results.fit import Fitted, Result
from gramtune.results.recipe import best_members_alone
from gramtune.search.definition import fingerprint
from gramtune.studyfile.schema import StudyFile
from gramtune.tasks.scoring import estimate_all, estimate_metric, intervals, scores_by_target
from gramtune.variants.cross_validation import CrossValidation

_LIBRARIES = ("gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba")


def main_predictions(result: Result, fitted: Fitted) -> Predicted:
    """The predictions that the report looks at closely: of the test set if it is labelled."""
    data = result.leader.cv.data
    if data.dataset.test and data.dataset.test.targets:
        return Predicted(data.dataset.test, fitted.predictions["test"], on_test=True)
    return Predicted(data.validated, fitted.out_of_fold, on_test=False)


def evaluate(
    result: Result,
    fitted: Fitted,
    file: StudyFile,
    provenance: Provenance,
    untuned: Callable[[CrossValidation], Baseline],
) -> ReportData:
    cv, dataset = result.leader.cv, result.leader.cv.data.dataset
    task, metric, test = cv.task, cv.metric, dataset.test
    out_of_fold = Predicted(cv.data.validated, fitted.out_of_fold, on_test=False)
    main = main_predictions(result, fitted)

    with ProgressBar(f"Scoring {result.name}", 3) as bar:
        labelled = {
            split: corpus
            for split in fitted.predictions
            if (corpus := dataset.splits[split.removesuffix("-unadapted")]).targets
        }
        scores = {
            split: intervals(estimate_all(task, corpus, fitted.predictions[split], metric))
            for split, corpus in labelled.items()
        }
        estimates = estimate_metric(task, main.corpus, main.prediction, metric)
        bar.advance()
        baselines = {
            "untuned": untuned(cv),
            "constant": constant_baseline(task, cv.data.final_training, metric, len(main.corpus)),
        }
        if main.on_test and not result.is_blend and len(fitted.ensemble.members) > len(cv.targets):
            best_member = Baseline("its best member", best_members_alone(fitted.ensemble, fitted.test_outputs))
            baselines = {"best-member": best_member} | baselines
        baseline_scores = list(_baseline_scores(cv, main, estimates, baselines))
        bar.advance()
        evidence = strongest(fitted.ensemble, NGRAMS_PER_SIDE)
        mistakes = {
            name: mistake_table(fitted.ensemble, main.corpus, name, of_target, file.quote_texts)
            for name, of_target in find_mistakes(task, main.corpus, main.prediction).items()
        }
        analysis = analyse(task, metric, main, out_of_fold, estimates, evidence, mistakes)
        warnings = list(artefact_warnings(evidence, cv.corpus.texts, test.texts)) if test else []

    searches = [
        replace(search, standard_error=analysis.standard_error(target.name))
        for selection in result.selections
        for target, search in selection.searches.items()
    ]
    if not result.is_blend:  # A blend's searches are judged with their own variants.
        parameters = result.leader.variant.parameters
        searches = [replace(search, wider_ranges=wider_ranges(search, parameters)) for search in searches]
    summary = Summary(
        format_version=SUMMARY_VERSION,
        name=result.leader.name,
        variant=result.name,
        synthetic=result.leader.synthetic,
        metric=metric.name,
        budget=max(search.budget for search in searches),
        finished=min(len(search.trials) for search in searches),
        failed=sum(search.failed for search in searches),
        pruned=sum(search.pruned for search in searches),
        added=min(search.added for search in searches),
        not_converged=sum(not trial.converged for search in searches for trial in search.trials),
        search_seconds=sum(map(_seconds, searches)),
        members=list(_members(result, fitted)),
        cv=_cv_scores(result, fitted),
        scores=scores,
        classes={split: class_scores(task, corpus, fitted.predictions[split]) for split, corpus in labelled.items()},
        baselines=baseline_scores,
        calibration_error={name: table.error for name, table in analysis.reliability.items() if main.on_test},
        warnings=warnings,
        versions=_versions(),
        fingerprint=fingerprint(result.leader.definition),
    )
    used = [selection.search for selection in result.selections]
    setup = Setup.of(file, result.leader, used, fitted.ensemble.steps, result.adapt)
    return ReportData(summary, setup, searches, result.is_blend, analysis, provenance)


def _baseline_scores(
    cv: CrossValidation, main: Predicted, estimates: Mapping[str, Estimate], baselines: Mapping[str, Baseline]
) -> Iterator[BaselineScore]:
    split = "test" if main.on_test else "dev" if cv.data.on_dev else "out-of-fold"
    for kind, (title, prediction) in baselines.items():
        for target, theirs in estimate_metric(cv.task, main.corpus, prediction, cv.metric).items():
            ours = estimates[target]
            difference = paired_difference(ours, theirs)
            yield BaselineScore(kind, title, split, target, theirs.interval, ours.interval, difference)


def _members(result: Result, fitted: Fitted) -> Iterator[MemberSummary]:
    names = {selection.search.variant.name: selection.search.study_names for selection in result.selections}
    for variant, target, trial, weights in fitted.recipe.members:
        shown_weights = dict(weights) if result.is_blend else None
        yield MemberSummary(
            names[variant][target], trial.slot, trial.score, trial.fold_scores, trial.params, shown_weights
        )


def _cv_scores(result: Result, fitted: Fitted) -> CvScores:
    cv, data, nested = result.leader.cv, result.leader.cv.data, fitted.nested_scores
    by_fold = [
        scores_by_target(cv.task, cv.metric, data.validated.take(rows), fitted.out_of_fold.take(rows))
        for rows in (mask[data.folds >= 0] for mask in data.fold_masks)
    ]
    # A score that one trial has is taken from it, and any other from the out-of-fold predictions.
    best = {name: fmean(scores[name] for scores in by_fold) for name in by_fold[0]}
    for member in reversed(fitted.recipe.members) if not result.is_blend else ():
        if member.target.name in best:
            best[member.target.name] = member.trial.score

    def mean_over(names: Collection[str]) -> CvScores:
        folds = [fmean(scores[name] for name in names) for scores in nested]
        return CvScores(fmean(best[name] for name in names), fmean(folds) if folds else None, folds or None)

    return replace(mean_over(best), targets={name: mean_over([name]) for name in best} if len(best) > 1 else None)


def _seconds(search: SearchRecord) -> float:
    return search.preparation_seconds + search.pruned_seconds + sum(trial.seconds for trial in search.trials)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}
