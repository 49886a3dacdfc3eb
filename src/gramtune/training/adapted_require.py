"""`require` with `adapt`: the thresholds are set for the adapted model, which is the model that ships."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.processes import map_in_pool
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput
from gramtune.tasks.splitting import StudyData
from gramtune.training.adaptation import marked
from gramtune.training.recipe import Models, Recipe
from gramtune.training.require import Required, meet


class AdaptedThresholds(Recipe):
    """A recipe that adapts its model, with thresholds under which the adapted model meets the requirement.

    Adaptation changes the scale of the scores. So it is repeated without each fold's labels, and the thresholds are set
    on what those adapted models predict for their folds. The model before adaptation keeps its own thresholds.
    """

    required: Required

    def __init__(self, recipe: Recipe, require: Mapping[str, float], data: StudyData, workers: int) -> None:
        assert recipe.required
        self._recipe = recipe
        self.trials = recipe.trials
        self.adaptation = recipe.adaptation
        self.warnings = recipe.warnings

        calls = [(fold,) for fold in range(data.fold_count)]
        with ProgressBar("Meeting the requirement after adaptation", len(calls)) as bar:
            by_fold = map_in_pool(_adapted_prediction, (recipe, data), calls, workers, lambda _: bar.advance())
        out_of_fold = Prediction.concatenate(by_fold).take(data.validated_order)
        unadapted = recipe.required
        self.required = meet(require, unadapted.unmoved_steps, data, out_of_fold, usual_steps=unadapted.usual_steps)

    def out_of_fold(self) -> Prediction:
        return self._recipe.out_of_fold()

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        models = self._recipe.fit(training, unlabelled)
        if not models.unadapted:
            return models
        return models._replace(final=models.final.deciding_as(self.required.steps))

    def best_members_alone(self, outputs: Sequence[MemberOutput]) -> Prediction | None:
        return self._recipe.best_members_alone(outputs)


def _adapted_prediction(shared: tuple[Recipe, StudyData], fold: int) -> Prediction:
    """The fold's prediction by a model of the other folds, which is adapted to the study's texts and to the fold's."""
    recipe, data = shared
    training = marked(data.tuning.take(data.train_masks[fold]), guessed=False)
    held_out = data.tuning.take(data.fold_masks[fold])
    texts = data.dataset.unlabelled or data.dataset.test
    assert texts
    unlabelled = replace(texts + held_out, targets={})
    return recipe.fit(training, unlabelled).final.predict(held_out)
