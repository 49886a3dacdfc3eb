"""From a result to its model: choose the recipe, fit it, and predict the splits. No test label is read here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput
from gramtune.tasks.scoring import scores_by_target
from gramtune.training.adaptation import SelfTraining
from gramtune.training.adapted_require import AdaptedThresholds
from gramtune.training.recipe import Adaptation, ChosenTrial, Recipe, Result
from gramtune.training.require import Required
from gramtune.variants.registry import BLEND


@dataclass(frozen=True)
class FittedResult:
    """A result's model and its predictions.

    Attributes:
        predictions: by split: `test`, `dev`, and each with `-unadapted` or `-teacher`.
        best_member: the test predictions of an exact ensemble's best member alone.
        without_require: the test predictions with the thresholds that the model would have without `require`.
        nested_scores: each fold's score, by target, of the model that was chosen and fitted without it.
        warnings: what the user should know of how the model was made.
    """

    result: Result
    trials: list[ChosenTrial]
    model: Ensemble
    out_of_fold: Prediction
    predictions: dict[str, Prediction]
    best_member: Prediction | None
    without_require: Prediction | None
    nested_scores: list[dict[str, float]]
    required: Required | None
    adaptation: Adaptation | None
    warnings: Sequence[str]


def recipe_of(result: Result, workers: int) -> Recipe:
    recipe = result.recipe(workers)
    data = result.main.cv.data
    adapts = bool(result.adapt and (data.dataset.unlabelled or data.dataset.test))
    if result.adapt == "iterative":
        recipe = SelfTraining(recipe, result.main.cv, workers)
        adapts = adapts and bool(recipe.adaptation and recipe.adaptation.rounds)
    if result.require and adapts:
        return AdaptedThresholds(recipe, result.require, data, workers)
    return recipe


def fit(result: Result, workers: int) -> FittedResult:
    data = result.main.cv.data
    recipe = recipe_of(result, workers)
    if recipe.required:
        recipe.required.check(data.task.multilabel, None if result.name == BLEND else result.name)
    out_of_fold = recipe.out_of_fold()

    predictions = {}
    trainings = {}  # by the split that is predicted
    if data.on_dev and result.name == BLEND:
        predictions["dev"] = out_of_fold
    elif data.dataset.dev:
        trainings["dev"] = data.dataset.train
    trainings["test"] = data.final_training  # This comes last, and gives the model that is kept.

    best_member = None
    without_require = None
    for split, training in trainings.items():
        corpus = data.dataset.splits.get(split)
        models = recipe.fit(training, data.dataset.unlabelled or corpus)
        if not corpus:
            continue
        outputs = _member_outputs(models.final, corpus, split, workers)
        batch = models.final.batch(corpus)
        predictions[split] = models.final.combine(outputs, batch)
        if split == "test":
            best_member = recipe.best_members_alone(outputs)
            if recipe.required:
                without_require = models.final.deciding_as(recipe.required.usual_steps).combine(outputs, batch)
        others = {f"{split}-unadapted": models.unadapted, f"{split}-teacher": models.teacher}
        for name, model in others.items():
            if model:
                predictions[name] = model.combine(_member_outputs(model, corpus, name, workers), model.batch(corpus))
    return FittedResult(
        result=result,
        trials=list(recipe.trials),
        model=models.final,
        out_of_fold=out_of_fold,
        predictions=predictions,
        best_member=best_member,
        without_require=without_require,
        nested_scores=_nested_scores(result, workers),
        required=recipe.required,
        adaptation=recipe.adaptation,
        warnings=recipe.warnings,
    )


def _member_outputs(model: Ensemble, corpus: Corpus, split: str, workers: int) -> list[MemberOutput]:
    with ProgressBar(f"Predicting {split}", len(corpus)) as bar:
        return model.member_outputs(corpus, workers, bar.advance)


def _nested_scores(result: Result, workers: int) -> list[dict[str, float]]:
    """For each fold, make the whole result again from the nested search that left the fold out, and score it there."""
    folds = min(len(selection.inner) for selection in result.selections)
    if not folds:
        return []
    metric = result.main.cv.metric
    scores = []
    with ProgressBar(f"Scoring the nested {result.name} models", folds) as bar:
        for fold in range(folds):
            selections = [selection.inner[fold] for selection in result.selections]
            searches = [selection.search for selection in selections]
            main = next(search for search in searches if search.cv.task.name == result.main.cv.task.name)
            data = main.cv.data
            held_out = data.dataset.test
            assert held_out
            main = replace(main, cv=replace(main.cv, metric=metric))
            recipe = recipe_of(replace(result, main=main, selections=selections), workers)
            model = recipe.fit(data.tuning, held_out).final
            scores.append(scores_by_target(data.task, metric, held_out, model.predict(held_out)))
            bar.advance()
    return scores
