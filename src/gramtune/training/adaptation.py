"""`adapt = "iterative"`: self-training in rounds, for any classifier (after Jauhiainen et al. 2018)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from gramtune.arrays import Array
from gramtune.console import ProgressBar
from gramtune.data.cells import objects
from gramtune.data.corpus import COPIES, Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.processes import map_in_pool
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput
from gramtune.tasks.scoring import metric_function
from gramtune.training.recipe import Adaptation, Models, Recipe
from gramtune.variants.cross_validation import CrossValidation

# In folds by date, the least sure fifth did more harm than good.
ROUNDS = 4
_SHARE_PER_ROUND = 0.2
_FEWEST_TEXTS_TO_SAMPLE = 20_000


class SelfTraining(Recipe):
    """A recipe whose model is fitted again with more and more of the unlabelled texts, under its own labels.

    Folds of one source cannot tell what that is worth on another. Folds by `group` or `date` can, and so choose.
    """

    def __init__(self, recipe: Recipe, cv: CrossValidation, workers: int) -> None:
        self._recipe = recipe
        self._plain = recipe
        self.adaptation = Adaptation(ROUNDS, even_weights=False)
        if folds_can_tell(cv):
            recipes = [recipe, *recipe.alternatives()]
            calls = list(product(range(len(recipes)), range(cv.data.fold_count)))
            with ProgressBar("Trying adaptation in the folds", len(calls)) as bar:
                by_fold = map_in_pool(_fold_scores, (recipes, cv), calls, workers, lambda _: bar.advance())
            scores = np.reshape(by_fold, (len(recipes), cv.data.fold_count, -1)).mean(axis=1)
            rounds, place = np.unravel_index(np.argmax(cv.metric.sign * scores.T), scores.T.shape)
            self._recipe = recipes[int(place)]
            self.adaptation = Adaptation(int(rounds), self._recipe is not recipe, scores[place].tolist())
        self.trials = self._recipe.trials
        self.required = self._recipe.required

    def out_of_fold(self) -> Prediction:
        return self._recipe.out_of_fold()

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        model = first = self._recipe.fit(training, None).final
        if not unlabelled:
            return Models(model)
        assert self.adaptation
        with ProgressBar("Adapting", self.adaptation.rounds) as bar:
            for model in islice(_rounds(self._recipe, first, training, unlabelled), self.adaptation.rounds):  # noqa: B007
                bar.advance()
        return Models(model, first if self._recipe is self._plain else self._plain.fit(training, None).final)

    def best_members_alone(self, outputs: Sequence[MemberOutput]) -> Prediction | None:
        return self._recipe.best_members_alone(outputs)


def folds_can_tell(cv: CrossValidation) -> bool:
    return cv.corpus.dates is not None or any(column != COPIES for links in cv.corpus.links for column, _ in links)


def _fold_scores(shared: tuple[Sequence[Recipe], CrossValidation], place: int, fold: int) -> list[float]:
    """The fold's score before the first round, and after each."""
    recipes, cv = shared
    training, scored = (cv.corpus.take(masks[fold]) for masks in (cv.data.train_masks, cv.data.fold_masks))
    first = recipes[place].fit(_marked(training, guessed=False), None).final
    score = metric_function(cv.task, cv.metric, scored)
    return [score(model.predict(scored)) for model in (first, *_rounds(recipes[place], first, training, scored))]


def _rounds(recipe: Recipe, model: Ensemble, training: Corpus, unlabelled: Corpus) -> Iterator[Ensemble]:
    """Each round labels all texts anew, and takes a larger share of the surest of each class.

    A class may grow to its size in the first predictions, or to its share of training if that is more. Without such a
    limit, a class that is predicted too often takes over; with equal limits, uneven classes would get wrong labels.
    """
    rows = np.unique(unlabelled.first_copies[~unlabelled.is_among(training)])
    rows = np.sort(np.random.RandomState(0).permutation(rows)[: max(2 * len(training), _FEWEST_TEXTS_TO_SAMPLE)])
    new = _marked(replace(unlabelled.take(rows), targets={}), guessed=True)
    if training.weights is not None:
        new = replace(new, weights=np.full(len(new), training.weights.mean()))
    known = Counter(zip(*training.targets.values(), strict=True))
    limits = None
    for number in range(1, ROUNDS + 1):
        if len(new):
            labels, confidences = _guesses(model, new)
            classes = list(zip(*labels.values(), strict=True))
            by_class = defaultdict[object, list[int]](list)
            limits = limits or Counter(classes) | Counter(
                {key: known[key] * len(new) // len(training) for key in known}
            )
            for row in np.argsort(-confidences, kind="stable").tolist():
                if len(by_class[classes[row]]) < math.ceil(limits[classes[row]] * number * _SHARE_PER_ROUND):
                    by_class[classes[row]].append(row)
            surest = np.sort(np.concatenate(list(by_class.values()))).astype(np.int64)
            model = recipe.fit(_marked(training, guessed=False) + replace(new, targets=labels).take(surest), None).final
        yield model


def _guesses(model: Ensemble, corpus: Corpus) -> tuple[dict[str, Array], Array]:
    """The predicted labels by target, and the probability that all of a document's are right."""
    prediction = model.predict(corpus)
    labels = {}
    confidences = np.ones(len(corpus))
    for name, values in prediction.values.items():
        names = objects(model.task.class_labels(name))
        probabilities = prediction.probabilities[name]
        if model.task.multilabel:
            labels[name] = objects(tuple(names[marks]) for marks in values)
            confidences *= np.where(values, probabilities, 1 - probabilities).prod(axis=1)
        else:
            labels[name] = names[values]
            confidences *= probabilities[np.arange(len(values)), values]
    return labels, confidences


def _marked(corpus: Corpus, guessed: bool) -> Corpus:
    return replace(corpus, guessed=np.full(len(corpus), guessed))
