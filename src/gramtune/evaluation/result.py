"""Stage three: a fitted result's own scores, as summary.json holds them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from statistics import fmean

from gramtune.evaluation.analysis import class_scores
from gramtune.evaluation.summary import SUMMARY_VERSION, CvScores, MemberSummary, SearchSummary, Summary
from gramtune.model.linear import LinearMember
from gramtune.search.definition import VariantSearch, fingerprint
from gramtune.search.record import SearchRecord
from gramtune.tasks.promises import failures, outcomes
from gramtune.tasks.scoring import estimate_all, scores_by_target
from gramtune.training.fit import FittedResult
from gramtune.training.select import Selection
from gramtune.variants.base import ExactMember
from gramtune.variants.registry import BLEND

_LIBRARIES = ("gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba")


def summarise(fitted: FittedResult, study_warnings: Sequence[str]) -> Summary:
    """The baselines and the calibration error are left to `evaluate`."""
    result = fitted.result
    cv = fitted.result.main.cv
    is_blend = fitted.result.name == BLEND
    records = [record for selection in result.selections for record in selection.records.values()]
    labelled = {
        split: (corpus, prediction)
        for split, prediction in fitted.predictions.items()
        if (corpus := cv.data.dataset.splits[split.removesuffix("-unadapted")]).targets
    }
    if "test" in labelled:
        test, prediction = labelled["test"]
        if 0 < (unseen := ~test.is_among(cv.data.final_training)).sum() < len(test):
            labelled["test-unseen"] = test.take(unseen), prediction.take(unseen)
    require = {}
    if fitted.required:
        scored = labelled | {
            "dev" if cv.data.on_dev else "out-of-fold": (cv.data.validated, fitted.required.prediction)
        }
        require = {split: outcomes(cv.task, *rows, fitted.model.steps.promises) for split, rows in scored.items()}
    return Summary(
        **vars(_search_summary(result.name, result.main, records, _cv_scores(fitted))),
        members=[
            MemberSummary(study, one.slot, one.score, one.fold_scores, one.params, weights if is_blend else None)
            for study, one, weights in fitted.trials
        ],
        variants={one.search.variant.name: _of_variant(one) for one in result.selections} if is_blend else None,
        scores={split: estimate_all(cv.task, *scored, cv.metric) for split, scored in labelled.items()},
        classes={split: class_scores(cv.task, *scored) for split, scored in labelled.items()},
        baselines=[],
        calibration_error={},
        warnings=[*study_warnings, *_warnings(fitted), *failures(require.get("test", []), "the test set")],
        versions=dict(_versions()),
        fingerprint=fingerprint(result.main.current_definition),
        adaptation=fitted.adaptation,
        require=require or None,
    )


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def _search_summary(name: str, search: VariantSearch, records: Sequence[SearchRecord], cv: CvScores) -> SearchSummary:
    return SearchSummary(
        format_version=SUMMARY_VERSION,
        name=search.name,
        variant=name,
        synthetic=search.synthetic,
        metric=search.cv.metric.name,
        budget=max(record.budget for record in records),
        finished=min(len(record.trials) for record in records),
        failed=sum(record.failed for record in records),
        pruned=sum(record.pruned for record in records),
        added=min(record.added for record in records),
        not_converged=sum(not trial.converged for record in records for trial in record.trials),
        search_seconds=sum(record.seconds for record in records),
        cv=cv,
    )


def _of_variant(selection: Selection) -> SearchSummary:
    search = selection.search
    records = list(selection.records.values())
    return _search_summary(search.variant.name, search, records, _means(_best_scores(selection), []))


def _best_scores(selection: Selection) -> dict[str, float]:
    return {target.name: record.best(1)[0].score for target, record in selection.records.items()}


def _cv_scores(fitted: FittedResult) -> CvScores:
    result = fitted.result
    cv = fitted.result.main.cv
    data = fitted.result.main.cv.data
    masks = (mask[data.folds >= 0] for mask in data.fold_masks)
    parts = ((data.validated.take(rows), fitted.out_of_fold.take(rows)) for rows in masks)
    by_fold = [scores_by_target(cv.task, cv.metric, *part) for part in parts]
    # A score that one trial has is taken from it, and any other from the out-of-fold predictions.
    of_trials = {} if result.name == BLEND or result.main.searched_rows else _best_scores(result.selections[0])
    best = {name: of_trials.get(name, fmean(scores[name] for scores in by_fold)) for name in by_fold[0]}
    return _means(best, fitted.nested_scores)


def _means(best: Mapping[str, float], nested: Sequence[Mapping[str, float]]) -> CvScores:
    def mean_over(names: Collection[str]) -> CvScores:
        folds = [fmean(scores[name] for name in names) for scores in nested]
        return CvScores(fmean(best[name] for name in names), fmean(folds) if folds else None, folds or None)

    return replace(mean_over(best), targets={name: mean_over([name]) for name in best} if len(best) > 1 else None)


def _warnings(fitted: FittedResult) -> Iterator[str]:
    if fitted.required:
        yield from fitted.required.warnings()
    if all(isinstance(one, LinearMember) and not (len(one.idf) or one.dense) for one, _ in fitted.model.members):
        yield "No n-gram occurs in three distinct training texts, so the model gives every text the same prediction."
    if fitted.required and fitted.result.adapt:
        yield "`require` is met by the model before adaptation. On texts unlike the training texts it promises nothing."
    for selection in fitted.result.selections:
        name = selection.search.variant.name
        counts = _of_variant(selection)
        if counts.failed:
            yield f"{counts.failed:,} trials of `{name}` failed; their attribute `failure` in the database says why."
        members = [member for member, _ in fitted.model.members if isinstance(member, ExactMember)]
        unconverged = sum(not member.converged for member in members if member.variant.name == name)
        if counts.not_converged or unconverged:
            yield (
                f"{counts.not_converged:,} trials of `{name}` and {unconverged} of its members stopped "
                "at the iteration limit before they converged; trials.csv marks the trials."
            )
