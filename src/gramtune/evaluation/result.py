"""A fitted result's evaluation on each split, and the summary of those evaluations."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from statistics import fmean

from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.summary import (
    SUMMARY_VERSION,
    ClassScores,
    CvScores,
    MemberSummary,
    SearchSummary,
    Summary,
)
from gramtune.model.linear import LinearMember
from gramtune.search.definition import VariantSearch, fingerprint
from gramtune.search.record import SearchRecord
from gramtune.tasks.promises import Outcome, failures
from gramtune.tasks.scoring import scores_by_target
from gramtune.training.fit import FittedResult
from gramtune.training.select import Selection
from gramtune.variants.base import ExactMember
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.registry import BLEND

_LIBRARIES = ("gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba")


@dataclass(frozen=True)
class EvaluatedResult:
    """A fitted result with an evaluation of each of its labelled predictions.

    Attributes:
        splits: by name: `test` and `dev`, each also with `-unadapted` or `-teacher`, and `test-unseen`.
        out_of_fold: the evaluation on the tuning rows, which is optimistic since the model was chosen on them.
        held_out: under `require`, the tuning rows as predicted by a blend and a calibration that were fitted on the
            other folds. Otherwise it is `out_of_fold`.
    """

    fitted: FittedResult
    splits: dict[str, Evaluation]
    out_of_fold: Evaluation
    held_out: Evaluation

    @property
    def cv(self) -> CrossValidation:
        return self.fitted.result.main.cv

    @property
    def main(self) -> Evaluation:
        """The evaluation that the report looks at closely: on the test set if that is labelled."""
        return self.splits.get("test", self.out_of_fold)

    @cached_property
    def usual_out_of_fold(self) -> Evaluation:
        """`out_of_fold` with the thresholds that the model would have without `require`."""
        required = self.fitted.required
        # An exact ensemble's out-of-fold predictions are those of its best trial, whose thresholds are never moved.
        if not required or self.fitted.result.name != BLEND:
            return self.out_of_fold
        prediction = self.out_of_fold.prediction
        likeliest = {}
        for name, probabilities in prediction.probabilities.items():
            likeliest[name] = probabilities > 0.5 if self.cv.task.multilabel else probabilities.argmax(axis=1)
        return self.out_of_fold.with_prediction(required.usual_steps.decide(replace(prediction, values=likeliest)))

    @cached_property
    def without_require(self) -> Evaluation | None:
        """`main` with the thresholds that the model would have without `require`. None if there is no requirement."""
        if not self.fitted.required:
            return None
        if self.main.on_test and self.fitted.without_require:
            return self.main.with_prediction(self.fitted.without_require)
        return self.usual_out_of_fold


def evaluate_result(fitted: FittedResult) -> EvaluatedResult:
    """Pair each of the result's predictions with its gold values. No step that fits a model reads a test label."""
    data = fitted.result.main.cv.data
    splits = {}
    for split, prediction in fitted.predictions.items():
        corpus = data.dataset.splits[split.partition("-")[0]]
        if corpus.targets:
            splits[split] = Evaluation(data.task, corpus, prediction, split)
    if "test" in splits:
        is_unseen = ~splits["test"].corpus.is_among(data.final_training)
        is_unseen &= ~splits["test"].corpus.shares_a_group_with(data.final_training)
        if splits["test"].corpus.relative_weights[is_unseen].any() and not is_unseen.all():
            splits["test-unseen"] = splits["test"].take(is_unseen)

    out_of_fold = Evaluation(data.task, data.validated, fitted.out_of_fold, "dev" if data.on_dev else "out-of-fold")
    held_out = out_of_fold.with_prediction(fitted.required.prediction) if fitted.required else out_of_fold
    return EvaluatedResult(fitted, splits, out_of_fold, held_out)


def summarise(evaluated: EvaluatedResult, study_warnings: Sequence[str]) -> Summary:
    """The result's own scores. The baselines and the calibration error are added with the data of the report."""
    fitted = evaluated.fitted
    result = fitted.result
    is_blend = result.name == BLEND
    records = [record for selection in result.selections for record in selection.records.values()]

    members = []
    for study, trial, weights in fitted.trials:
        shown_weights = weights if is_blend else None
        members.append(MemberSummary(study, trial.slot, trial.score, trial.fold_scores, trial.params, shown_weights))
    variants = {selection.search.variant.name: _variant_summary(selection) for selection in result.selections}
    outcomes = _outcomes(evaluated)
    return Summary(
        **vars(_search_summary(result.name, result.main, records, _cv_scores(evaluated))),
        members=members,
        variants=variants if is_blend else None,
        scores={split: evaluation.scores(evaluated.cv.metric) for split, evaluation in evaluated.splits.items()},
        classes={split: _class_scores(evaluation) for split, evaluation in evaluated.splits.items()},
        baselines=[],
        calibration_error={},
        warnings=[*study_warnings, *_warnings(fitted, variants), *failures(outcomes.get("test", []), "the test set")],
        versions=dict(_versions()),
        fingerprint=fingerprint(result.main.current_definition),
        adaptation=fitted.adaptation,
        require=outcomes or None,
    )


def _outcomes(evaluated: EvaluatedResult) -> dict[str, list[Outcome]]:
    """By split, whether the model meets `require`."""
    if not evaluated.fitted.required:
        return {}
    evaluations = {split: scored for split, scored in evaluated.splits.items() if not split.endswith("-teacher")}
    evaluations[evaluated.held_out.split] = evaluated.held_out
    promises = evaluated.fitted.model.steps.promises
    return {split: evaluation.outcomes(promises) for split, evaluation in evaluations.items()}


def _class_scores(evaluation: Evaluation) -> dict[str, dict[str, ClassScores]]:
    """The class tables as summary.json has them: by target, and then by label."""
    scores = {}
    for target, table in evaluation.class_tables.items():
        scores[target] = {row.label: ClassScores(row.precision, row.recall, row.f1, row.size) for row in table.rows}
    return scores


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


def _variant_summary(selection: Selection) -> SearchSummary:
    search = selection.search
    cv_scores = _mean_over_targets(_best_trial_scores(selection), nested_by_fold=[])
    return _search_summary(search.variant.name, search, list(selection.records.values()), cv_scores)


def _best_trial_scores(selection: Selection) -> dict[str, float]:
    return {target.name: record.best(1)[0].score for target, record in selection.records.items()}


def _cv_scores(evaluated: EvaluatedResult) -> CvScores:
    """A target's score is that of its best trial if that trial scored the result's own best member on these very rows.

    Any other score is the mean over the folds of the out-of-fold predictions.
    """
    cv = evaluated.cv
    result = evaluated.fitted.result
    by_fold = []
    for mask in cv.data.fold_masks:
        fold = evaluated.out_of_fold.take(mask[cv.data.folds >= 0])
        by_fold.append(scores_by_target(cv.task, cv.metric, fold.corpus, fold.prediction))

    trial_scores = {}
    if result.name != BLEND and not result.main.searched_rows and not result.main.scores_compact_models:
        trial_scores = _best_trial_scores(result.selections[0])
    best = {target: trial_scores.get(target, fmean(scores[target] for scores in by_fold)) for target in by_fold[0]}
    return _mean_over_targets(best, evaluated.fitted.nested_scores)


def _mean_over_targets(best: Mapping[str, float], nested_by_fold: Sequence[Mapping[str, float]]) -> CvScores:
    def mean_over(targets: Collection[str]) -> CvScores:
        mean_best = fmean(best[target] for target in targets)
        if not nested_by_fold:
            return CvScores(mean_best)
        fold_scores = [fmean(scores[target] for target in targets) for scores in nested_by_fold]
        return CvScores(mean_best, fmean(fold_scores), fold_scores)

    if len(best) == 1:
        return mean_over(best)
    return replace(mean_over(best), targets={target: mean_over([target]) for target in best})


def _warnings(fitted: FittedResult, variants: Mapping[str, SearchSummary]) -> Iterator[str]:
    members = [member for member, _ in fitted.model.members]
    yield from fitted.warnings
    if fitted.required:
        yield from fitted.required.warnings()
    reads_no_ngram = all(isinstance(member, LinearMember) and not len(member.idf) for member in members)
    if reads_no_ngram and not (fitted.model.reads_dense_inputs or fitted.model.has_subword_weights):
        yield (
            f"No n-gram occurs in {fitted.result.main.fitters.limits.min_texts} unrelated training texts (near copies "
            "count once), so the model gives every text the same prediction. Add rows, or lower `min_texts` at the "
            "top of the study file."
        )
    if fitted.required and fitted.result.adapt:
        yield (
            "The required recall or precision holds for texts like the training texts. It may not hold for texts that "
            "differ from them, even with `adapt`."
        )

    exact_members = [member for member in members if isinstance(member, ExactMember)]
    for name, counts in variants.items():
        if counts.failed:
            yield (
                f"{counts.failed:,} trials of `{name}` failed and are left out. Each one's user attribute `failure`, "
                "which `gramtune dashboard` shows, says why."
            )
        unconverged_members = sum(not member.converged for member in exact_members if member.variant.name == name)
        if counts.not_converged or unconverged_members:
            yield (
                f"{counts.not_converged:,} trials of `{name}`, and {unconverged_members} of the models in its "
                "ensemble, stopped at the iteration limit before they converged, so their scores may be slightly off. "
                "trials.csv marks those trials."
            )
