"""`adapt = "iterative"`: self-training in rounds, for any classifier (after Jauhiainen et al. 2018)."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.corpus import COPIES, Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array, objects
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
        self._unadapted = recipe
        self._recipe = recipe
        self.adaptation = Adaptation(ROUNDS, even_weights=False)
        if folds_can_tell(cv):
            recipes = [recipe, *recipe.alternatives()]
            scores = _mean_fold_scores(recipes, cv, workers)
            # Of equal scores, the first is that of the fewest rounds.
            by_round = cv.metric.sign * scores.T
            rounds, place = np.unravel_index(np.argmax(by_round), by_round.shape)
            self._recipe = recipes[int(place)]
            self.adaptation = Adaptation(int(rounds), self._recipe is not recipe, scores[place].tolist())
        self.trials = self._recipe.trials
        self.required = self._recipe.required
        self.warnings = self._recipe.warnings

    def out_of_fold(self) -> Prediction:
        return self._recipe.out_of_fold()

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        first = self._recipe.fit(training, None).final
        if not unlabelled:
            return Models(first)
        assert self.adaptation
        model = first
        rounds = _rounds(self._recipe, first, training, unlabelled)
        with ProgressBar("Adapting", self.adaptation.rounds) as bar:
            for _ in range(self.adaptation.rounds):
                model = next(rounds)
                bar.advance()
        if self._recipe is self._unadapted:
            return Models(model, first)
        return Models(model, self._unadapted.fit(training, None).final)

    def best_members_alone(self, outputs: Sequence[MemberOutput]) -> Prediction | None:
        return self._recipe.best_members_alone(outputs)


def folds_can_tell(cv: CrossValidation) -> bool:
    """Whether each fold differs from its training rows as new texts would: by `date`, or by the user's `group`."""
    if cv.corpus.dates is not None:
        return True
    return any(column != COPIES for links in cv.corpus.links for column, _ in links)


def _mean_fold_scores(recipes: Sequence[Recipe], cv: CrossValidation, workers: int) -> Array:
    """(recipes, 1 + rounds) the scores when each fold is taken for the unlabelled texts."""
    calls = list(product(range(len(recipes)), range(cv.data.fold_count)))
    with ProgressBar("Trying adaptation in the folds", len(calls)) as bar:
        by_fold = map_in_pool(_fold_scores, (recipes, cv), calls, workers, lambda _: bar.advance())
    return np.asarray(np.reshape(by_fold, (len(recipes), cv.data.fold_count, -1)).mean(axis=1))


def _fold_scores(shared: tuple[Sequence[Recipe], CrossValidation], place: int, fold: int) -> list[float]:
    """The fold's score before the first round, and after each."""
    recipes, cv = shared
    training = cv.corpus.take(cv.data.train_masks[fold])
    held_out = cv.corpus.take(cv.data.fold_masks[fold])
    first = recipes[place].fit(marked(training, guessed=False), None).final
    score = metric_function(cv.task, cv.metric, held_out)
    models = chain([first], _rounds(recipes[place], first, training, held_out))
    return [score(_with_usual_rules(model, recipes[place]).predict(held_out)) for model in models]


def _rounds(recipe: Recipe, model: Ensemble, training: Corpus, unlabelled: Corpus) -> Iterator[Ensemble]:
    """The model after each round. A round labels all texts anew, and adds more of the surest of each class."""
    new = texts_to_learn_from(unlabelled, training)
    limits = None
    for number in range(1, ROUNDS + 1):
        if len(new):
            labels, confidences = guesses(_with_usual_rules(model, recipe), new)
            classes = list(zip(*labels.values(), strict=True))
            limits = limits or _class_limits(classes, training)
            quotas = {key: math.ceil(limit * number * _SHARE_PER_ROUND) for key, limit in limits.items()}
            guessed = replace(new, targets=labels).take(_surest(classes, confidences, quotas))
            model = recipe.fit(marked(training, guessed=False) + guessed, None).final
        yield model


def _with_usual_rules(model: Ensemble, recipe: Recipe) -> Ensemble:
    """A required recall or precision errs to one side on purpose. Self-training would learn those errors."""
    return model.deciding_as(recipe.required.usual_steps) if recipe.required else model


def texts_to_learn_from(unlabelled: Corpus, training: Corpus, enough: int = _FEWEST_TEXTS_TO_SAMPLE) -> Corpus:
    """One copy of each text that training lacks, or a seeded sample of them if they are more than `enough`."""
    rows = np.unique(unlabelled.first_copies[~unlabelled.is_among(training)])
    most = max(2 * len(training), enough)
    rows = np.sort(np.random.RandomState(0).permutation(rows)[:most])
    new = marked(replace(unlabelled.take(rows), targets={}), guessed=True)
    if training.weights is not None:
        new = replace(new, weights=np.full(len(new), training.weights.mean()))
    return new


def _class_limits(classes: Sequence[Hashable], training: Corpus) -> Counter[Hashable]:
    """A class may grow to its size among the first predicted `classes`, or to its share of training if that is more.

    Without a limit, a class that is predicted too often takes over. With equal limits, small classes get wrong labels.
    """
    limits = Counter(classes)
    sample = training.take(training.is_random)
    for key, size in Counter(zip(*sample.targets.values(), strict=True)).items():
        limits[key] = max(limits[key], size * len(classes) // len(sample))
    return limits


def _surest(classes: Sequence[Hashable], confidences: Array, quotas: Mapping[Hashable, int]) -> Array:
    """The numbers of the most confident rows of each class, up to its quota."""
    taken = Counter[Hashable]()
    rows = []
    for row in np.argsort(-confidences, kind="stable").tolist():
        if taken[classes[row]] < quotas.get(classes[row], 0):
            taken[classes[row]] += 1
            rows.append(row)
    return np.sort(np.array(rows, np.int64))


def guesses(model: Ensemble, corpus: Corpus) -> tuple[dict[str, Array], Array]:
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


def marked(corpus: Corpus, guessed: bool) -> Corpus:
    return replace(corpus, guessed=np.full(len(corpus), guessed))
