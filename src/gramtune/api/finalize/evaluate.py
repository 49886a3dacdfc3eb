"""Stage three: score a fitted result, and gather the data for its summary and the report."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from statistics import fmean

from gramtune.api.finalize.fit import Fitted, Result
from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.ensemble.baselines import Baseline, constant_baseline
from gramtune.ensemble.explanation import strongest
from gramtune.ensemble.recipe import best_members_alone
from gramtune.metrics.bootstrap import Estimate, paired_difference
from gramtune.report.analysis import NGRAMS_PER_SIDE, Predicted, analyse, class_scores
from gramtune.report.artefacts import artefact_warnings
from gramtune.report.data import Provenance, ReportData, Search, Setup
from gramtune.report.summary import SUMMARY_VERSION, BaselineScore, CvScores, MemberSummary, Summary
from gramtune.search.definition import digest, fingerprint
from gramtune.tasks.scoring import estimate_all, estimate_metric, intervals, metric_function
from gramtune.variants.problem import Problem

_LIBRARIES = ("gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba")


def evaluate(
    result: Result, fitted: Fitted, provenance: Provenance, untuned: Callable[[Problem], Baseline]
) -> ReportData:
    problem, dataset = result.leader.problem, result.leader.problem.data.dataset
    task, metric, test = problem.task, problem.metric, dataset.test
    out_of_fold = Predicted(problem.data.validated, fitted.out_of_fold, on_test=False)
    main = Predicted(test, fitted.predictions["test"], on_test=True) if test and test.targets else out_of_fold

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
            "untuned": untuned(problem),
            "constant": constant_baseline(task, problem.data.final_training, metric, len(main.corpus)),
        }
        if main.on_test and not result.is_blend and len(fitted.ensemble.members) > len(problem.targets):
            best_member = Baseline("its best member", best_members_alone(fitted.ensemble, fitted.test_outputs))
            baselines = {"best-member": best_member} | baselines
        baseline_scores = list(_baseline_scores(problem, main, estimates, baselines))
        bar.advance()
        evidence = strongest(fitted.ensemble, NGRAMS_PER_SIDE)
        analysis = analyse(task, metric, main, out_of_fold, estimates, evidence)
        warnings = list(artefact_warnings(evidence, problem.corpus.texts, test.texts)) if test else []

    searches = [search for selection in result.selections for search in selection.searches.values()]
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
    return ReportData(summary, _setup(result, fitted), searches, result.is_blend, analysis, provenance)


def _baseline_scores(
    problem: Problem, main: Predicted, estimates: Mapping[str, Estimate], baselines: Mapping[str, Baseline]
) -> Iterator[BaselineScore]:
    split = "test" if main.on_test else "dev" if problem.data.on_dev else "out-of-fold"
    for kind, (title, prediction) in baselines.items():
        for target, theirs in estimate_metric(problem.task, main.corpus, prediction, problem.metric).items():
            ours = estimates[target]
            difference = paired_difference(ours, theirs)
            yield BaselineScore(kind, title, split, target, theirs.interval, ours.interval, difference)


def _members(result: Result, fitted: Fitted) -> Iterator[MemberSummary]:
    names = {selection.job.variant.name: selection.job.study_names for selection in result.selections}
    for variant, target, trial, weights in fitted.recipe.members:
        shown_weights = dict(weights) if result.is_blend else None
        yield MemberSummary(
            names[variant][target], trial.slot, trial.score, trial.fold_scores, trial.params, shown_weights
        )


def _cv_scores(result: Result, fitted: Fitted) -> CvScores:
    problem, nested = result.leader.problem, fitted.nested_scores
    if not result.is_blend and problem.task.report_targets_for(problem.metric) == problem.targets[:1]:
        best = fitted.recipe.members[0].trial.score
    else:  # No one trial has the result's score, so it is computed from the out-of-fold predictions.
        data = problem.data
        best = fmean(
            metric_function(problem.task, problem.metric, data.validated.take(rows))(fitted.out_of_fold.take(rows))
            for rows in (mask[data.folds >= 0] for mask in data.fold_masks)
        )
    return CvScores(best, fmean(nested), nested) if nested else CvScores(best)


def _setup(result: Result, fitted: Fitted) -> Setup:
    problem, test = result.leader.problem, result.leader.problem.data.dataset.test
    return Setup(
        documents=len(problem.corpus),
        folds=problem.data.fold_count,
        folding=_folding(problem.corpus),
        seed=problem.seed,
        on_dev=problem.data.on_dev,
        metric_labels=problem.task.metric_labels,
        numeric=problem.task.numeric,
        combiner=fitted.ensemble.steps.combiner,
        has_decision_rule=bool(fitted.ensemble.steps.decisions),
        report_targets=[target.name for target in problem.task.report_targets_for(problem.metric)],
        positive_labels=problem.task.positive_labels,
        bias_adjusted=bool(result.leader.definition.get("selected_share")),
        test_digest=digest([test.texts, [column.tolist() for column in test.targets.values()], test.groups.tolist()])
        if test
        else "",
    )


def _folding(corpus: Corpus) -> str:
    if "fold" in corpus.extras:
        return "fixed by a column of the data"
    return "drawn at random" + " by whole groups" * bool(corpus.groups.max() + 1 < len(corpus))


def _seconds(search: Search) -> float:
    return search.preparation_seconds + search.pruned_seconds + sum(trial.seconds for trial in search.trials)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}
