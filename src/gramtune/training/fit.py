"""Stage two: choose a result's recipe, fit it, and predict the splits. No test label is read here."""

from dataclasses import dataclass, replace

from gramtune.console import ProgressBar
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.scoring import scores_by_target
from gramtune.training.adaptation import SelfTraining
from gramtune.training.recipe import Adaptation, ChosenTrial, Recipe, Result
from gramtune.training.require import Required
from gramtune.variants.registry import BLEND


@dataclass(frozen=True)
class FittedResult:
    """A result's model and its predictions.

    Attributes:
        predictions: by split: `test`, `dev`, and each with `-unadapted`.
        best_member: the test predictions of an exact ensemble's best member alone.
        nested_scores: each fold's score, by target, of the model that was chosen and fitted without it.
    """

    result: Result
    trials: list[ChosenTrial]
    model: Ensemble
    out_of_fold: Prediction
    predictions: dict[str, Prediction]
    best_member: Prediction | None
    nested_scores: list[dict[str, float]]
    required: Required | None
    adaptation: Adaptation | None


def recipe_of(result: Result, workers: int) -> Recipe:
    recipe = result.recipe(workers)
    return SelfTraining(recipe, result.main.cv, workers) if result.adapt == "iterative" else recipe


def fit(result: Result, workers: int) -> FittedResult:
    data = result.main.cv.data
    recipe = recipe_of(result, workers)
    predictions = {}
    best_member = None
    if recipe.required:
        recipe.required.check(data.task.multilabel)
    out_of_fold = recipe.out_of_fold()
    trainings = {"test": data.final_training}
    if data.on_dev and result.name == BLEND:
        predictions["dev"] = out_of_fold
    elif data.dataset.dev:
        trainings = {"dev": data.dataset.train} | trainings
    for split, training in trainings.items():
        new = data.dataset.splits.get(split)
        models = recipe.fit(training, data.dataset.unlabelled or new)
        for name, model in zip((split, f"{split}-unadapted"), models, strict=True):
            if new and model:
                with ProgressBar(f"Predicting {name}", len(new)) as bar:
                    outputs = model.member_outputs(new, workers, bar.advance)
                predictions[name] = model.combine(outputs)
                if name == "test":
                    best_member = recipe.best_members_alone(outputs)
    trials = list(recipe.trials)
    nested = _nested_scores(result, workers)
    return FittedResult(
        result, trials, models.final, out_of_fold, predictions, best_member, nested, recipe.required, recipe.adaptation
    )


def _nested_scores(result: Result, workers: int) -> list[dict[str, float]]:
    if not (folds := min(len(selection.inner) for selection in result.selections)):
        return []
    metric = result.main.cv.metric
    scores = []
    with ProgressBar(f"Scoring the nested {result.name} models", folds) as bar:
        for fold in range(folds):
            selections = [selection.inner[fold] for selection in result.selections]
            main = next(one.search for one in selections if one.search.cv.task.name == result.main.cv.task.name)
            data = main.cv.data
            main = replace(main, cv=replace(main.cv, metric=metric))
            assert data.dataset.test
            recipe = recipe_of(replace(result, main=main, selections=selections), workers)
            model = recipe.fit(data.tuning, data.dataset.test).final
            scores.append(scores_by_target(data.task, metric, data.dataset.test, model.predict(data.dataset.test)))
            bar.advance()
    return scores
