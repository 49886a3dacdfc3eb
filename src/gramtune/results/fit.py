"""Stage two: choose a result's recipe, fit it, and predict the splits. No test label is read here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.console import ProgressBar, notice
from gramtune.metrics.registry import Needs
from gramtune.model.combiners import MemberOutput
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.results.blend import BLEND, blend_recipe, candidates_of
from gramtune.results.exact import Refitter
from gramtune.results.recipe import Recipe, Trials, top_trials_recipe
from gramtune.results.select import Selection
from gramtune.search.variant_search import VariantSearch
from gramtune.tasks.base import Prediction, TargetKind
from gramtune.tasks.scoring import scores_by_target


class DataFile(NamedTuple):
    """One variant's finished trials, and the refitter of the problem that they were scored on."""

    refitter: Refitter
    trials: Trials


@dataclass(frozen=True)
class Result(ABC):
    """Something that gets a folder of outputs: one variant's ensemble, or the blend.

    Attributes:
        leader: the job that gives the result its task, data and metric.
        selections: one for each variant that it draws on.
    """

    name: str
    leader: VariantSearch
    selections: Sequence[Selection]
    adapt: bool = False

    @property
    def is_blend(self) -> bool:
        return isinstance(self, BlendResult)

    @abstractmethod
    def recipe(self, sources: Mapping[str, DataFile], nested: bool) -> Recipe:
        """Choose the members and the output steps. `sources` are by variant, and are an inner search's if `nested`."""


@dataclass(frozen=True)
class VariantResult(Result):
    size: int = 1
    in_blend: bool = False

    def recipe(self, sources: Mapping[str, DataFile], nested: bool) -> Recipe:
        (source,), cv = sources.values(), self.leader.cv
        if self.in_blend and not nested:  # One pass over the folds serves the best trial and the blend's candidates.
            candidates_of(*source)
        score_needs_it = cv.task.kind is TargetKind.LABEL_SET or cv.metric.needs is Needs.PROBABILITIES
        return top_trials_recipe(*source, self.size, calibrate=not nested or score_needs_it)


@dataclass(frozen=True)
class BlendResult(Result):
    def recipe(self, sources: Mapping[str, DataFile], nested: bool) -> Recipe:
        candidates = [candidate for source in sources.values() for candidate in candidates_of(*source)]
        data = next(
            source.refitter.cv.data for source in sources.values() if source.refitter.cv.task == self.leader.cv.task
        )
        with ProgressBar(f"Weighting the {BLEND}", 1):
            return blend_recipe(data, self.leader.cv.metric, candidates)


@dataclass(frozen=True)
class Fitted:
    """`predictions` are by split: `test`, `dev`, and each with `-unadapted`. `test_outputs` are by member."""

    recipe: Recipe
    ensemble: Ensemble
    out_of_fold: Prediction
    predictions: dict[str, Prediction]
    test_outputs: list[MemberOutput]
    nested_scores: list[dict[str, float]]


def fit(
    result: Result, refitters: Mapping[str, Refitter], final_refitters: Mapping[str, Refitter], workers: int
) -> Fitted:
    """Both are by variant. `refitters` hold all tuning documents, and `final_refitters` those of the final model.

    For adaptation, `final_refitters` must hold the test documents as their unlabelled ones.
    """
    data = result.leader.cv.data
    recipe = result.recipe(
        {name: DataFile(refitters[name], selection.trials) for name, selection in _by_variant(result).items()},
        nested=False,
    )
    assert recipe.out_of_fold
    if result.adapt and not data.dataset.test:
        notice("There is no test set, so the final model is not adapted.")

    predictions: dict[str, Prediction] = {}
    outputs: dict[str, list[MemberOutput]] = {}
    # Among a refitter's documents, those to adapt on follow those to train on.
    fits = [("test", len(data.final_training), final_refitters)]
    if data.on_dev and result.is_blend:
        predictions["dev"] = recipe.out_of_fold
    elif data.dataset.dev:
        fits.insert(0, ("dev", len(data.dataset.train), refitters if result.adapt else final_refitters))
    for split, training_size, used in fits:
        new = data.dataset.splits.get(split)
        rows, new_rows = np.ones(training_size, bool), training_size + np.arange(len(new or ()))
        ensemble, unadapted = _fit_and_adapt(recipe, used, rows, new_rows if result.adapt and new else None)
        if new:
            models = {split: ensemble} | ({f"{split}-unadapted": unadapted} if result.adapt else {})
            with ProgressBar(f"Predicting {split}", len(models) * len(new)) as bar:
                outputs |= {name: model.member_outputs(new, workers, bar.advance) for name, model in models.items()}
            predictions |= {name: model.combine(outputs[name]) for name, model in models.items()}
    nested_scores = _nested_scores(result, workers)
    return Fitted(recipe, ensemble, recipe.out_of_fold, predictions, outputs.get("test", []), nested_scores)


def _fit_and_adapt(
    recipe: Recipe, refitters: Mapping[str, Refitter], rows: Array, new_rows: Array | None
) -> tuple[Ensemble, Ensemble]:
    """Fit on the mask `rows`, adapt to the documents numbered `new_rows`, and return (adapted, unadapted)."""
    ensemble = recipe.fit(refitters, rows)
    if new_rows is None:
        return ensemble, ensemble
    members, weights = zip(*ensemble.members, strict=True)
    adapted = refitters[members[0].variant.name].adapt(members, rows, new_rows)
    return replace(ensemble, members=list(map(WeightedMember, adapted, weights))), ensemble


def _nested_scores(result: Result, workers: int) -> list[dict[str, float]]:
    """Each fold's score, by target, of the model that was chosen and fitted without it."""
    cv, selections = result.leader.cv, _by_variant(result)
    if not all(selection.inner for selection in selections.values()):
        return []
    scores = []
    with ProgressBar(f"Scoring the nested {result.name} models", cv.data.fold_count) as bar:
        for fold, held_out in enumerate(cv.data.fold_masks):
            sources, refitters = {}, {}
            for name, selection in selections.items():
                inner_job, trials = selection.inner[fold]
                sources[name] = DataFile(Refitter(inner_job.variant, inner_job.cv, workers), trials)
                refitters[name] = Refitter(selection.search.variant, selection.search.cv, workers)
            new_rows = np.flatnonzero(held_out) if result.adapt else None
            ensemble, _ = _fit_and_adapt(result.recipe(sources, nested=True), refitters, ~held_out, new_rows)
            corpus = cv.corpus.take(held_out)
            scores.append(scores_by_target(cv.task, cv.metric, corpus, ensemble.predict(corpus)))
            bar.advance()
    return scores


def _by_variant(result: Result) -> dict[str, Selection]:
    return {selection.search.variant.name: selection for selection in result.selections}
