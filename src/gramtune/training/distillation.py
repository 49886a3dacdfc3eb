"""`distil = true`: one round of self-training in which the blend with the encoders labels for a blend without them.

The teacher is the study's usual blend. Its student is fitted on the labelled rows and on the teacher's labels of the
unlabelled texts (after Buciluă et al. 2006).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.model.ensemble import Ensemble
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import SUM, RegressionLabels
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps
from gramtune.tasks.folds import equal_folds
from gramtune.tasks.splitting import StudyData
from gramtune.training.adaptation import guesses, marked, texts_to_learn_from
from gramtune.training.blend import Blend, BlendRecipe, ScoredCandidate
from gramtune.training.candidates import choose_candidates
from gramtune.training.members import CompactGroup
from gramtune.training.recipe import Models, Recipe
from gramtune.training.select import Selection
from gramtune.variants.compact.fitter import CompactFitters
from gramtune.variants.dense import DenseVariant
from gramtune.variants.linear import LinearVariant

_ENOUGH_TEXTS = 50_000
_STUDENTS_PER_STUDY = 1  # Out of fold, three gained under 0.001.


@dataclass(frozen=True, kw_only=True)
class Distilled(Blend):
    """The blend's student.

    Attributes:
        texts: what the teacher labels, from `texts_to_distil_on`.
        student_fitters: have the limits on the student's n-grams.
        left_out: the names of further variants that the student does without.
    """

    texts: Corpus
    student_fitters: CompactFitters
    left_out: Sequence[str] = ()

    def recipe(self, workers: int) -> Recipe:
        return Distillation(self, workers)


def texts_to_distil_on(dataset: Dataset) -> Corpus:
    """The unlabelled texts that no split has. Learning the texts of a test would flatter the student there."""
    assert dataset.unlabelled is not None
    is_new = np.ones(len(dataset.unlabelled), bool)
    for corpus in dataset.splits.values():
        is_new &= ~dataset.unlabelled.is_among(corpus)
    if not is_new.any():
        raise InputError(
            "Every `unlabelled` text is also a training, dev or test text, so `distil` has nothing to learn from. "
            "Name a file of other texts."
        )
    return texts_to_learn_from(dataset.unlabelled.take(is_new), dataset.tuning, _ENOUGH_TEXTS)


class Distillation(Recipe):
    """The teacher's recipe, and the student's.

    The student's weights, calibration and thresholds are fitted on out-of-fold outputs, as any blend's are. For those,
    the whole distillation is repeated without each fold, by a teacher that is weighted and calibrated without it too.
    """

    def __init__(self, result: Distilled, workers: int) -> None:
        self._texts = result.texts
        self._teacher = BlendRecipe(replace(result, require={}), result.scored_candidates(workers), workers)
        for search in result.searches:
            if search.variant.dense_inputs:  # Embedding uses all cores, so it is done before any worker starts.
                search.variant.dense_inputs.embed(self._texts)

        selections = list(_student_selections(result))
        if not selections:
            raise InputError(
                "`distil` needs a linear variant that reads no encoder, and none has trials. "
                "Add `vector-svm` or `vector-ridge` to `variants`, and run the study."
            )
        candidates = list(choose_candidates(selections, result.targets, _STUDENTS_PER_STUDY))
        cv = candidates[0].search.cv
        self._group = CompactGroup(candidates, cv.task, result.student_fitters.of(cv), workers)
        self._data = cv.data
        outputs = self._student_outputs(workers)
        scored = [ScoredCandidate(self._group, place, output) for place, output in enumerate(outputs)]
        self._student = BlendRecipe(replace(result, selections=selections), scored, workers)
        self.trials = self._student.trials
        self.required = self._student.required
        self.warnings = self._student.warnings

    def out_of_fold(self) -> Prediction:
        return self._student.out_of_fold()

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        teacher = self._teacher.fit(training, None).final
        student = self._student.fit(self._with_guesses(training, teacher), None).final
        return Models(student, teacher=teacher)

    def _with_guesses(self, training: Corpus, teacher: Ensemble) -> Corpus:
        # A batch's embeddings take far less memory than those of all the texts.
        by_batch = [_guessed_targets(teacher, batch) for batch in corpus_batches(self._texts)]
        targets = {name: np.concatenate([labels[name] for labels in by_batch]) for name in by_batch[0]}
        return marked(training, guessed=False) + replace(self._texts, targets=targets)

    def _student_outputs(self, workers: int) -> list[MemberOutput]:
        """For each of the student's candidates, its outputs for the validated documents."""
        parts = list(_parts(self._data))
        with ProgressBar("Distilling in the folds", len(parts)) as bar:
            by_part = map_in_pool(Distillation._outputs_of_part, self, parts, workers, lambda _: bar.advance())
        order = np.argsort(np.concatenate([np.flatnonzero(held_out) for _, held_out in parts]))
        outputs = []
        for of_candidate in zip(*by_part, strict=True):
            prediction = Prediction.concatenate([output.prediction for output in of_candidate])
            outputs.append(of_candidate[0]._replace(prediction=prediction.take(order)))
        return outputs

    def _outputs_of_part(self, trained_on: Array, held_out: Array) -> list[MemberOutput]:
        training = marked(self._data.tuning.take(trained_on), guessed=False)
        teacher = self._teacher.without(held_out).fit(training, None).final
        return self._group.outputs(self._with_guesses(training, teacher), self._data.tuning.take(held_out))


def _guessed_targets(teacher: Ensemble, texts: Corpus) -> dict[str, Array]:
    """The teacher's labels, or its unrounded numbers in the targets' own units. A sum is shared out evenly."""
    labels = teacher.task
    if not isinstance(labels, RegressionLabels):
        return guesses(teacher, texts)[0]
    values = teacher.deciding_as(OutputSteps()).predict(texts).values
    numbers = {}
    for name, mean, deviation in zip(labels.targets, labels.means, labels.deviations, strict=True):
        standardized = values[SUM] / len(labels.targets) if labels.summed else values[name]
        numbers[name] = mean + deviation * standardized
    return numbers


def _student_selections(result: Distilled) -> Iterator[Selection]:
    """The variants that add up to one linear model. A dense variant stays if it has inputs beside the encoders'."""
    for selection in result.selections:
        search = selection.search
        variant = search.variant
        adds_up = isinstance(variant, LinearVariant) and search.cv.task == result.main.cv.task
        if not adds_up or variant.name in result.left_out:
            continue
        if not isinstance(variant, DenseVariant):
            yield selection
            continue
        inputs = variant.dense_inputs.without_encoders()
        if variant.columns(inputs, {}).any():
            yield replace(selection, search=replace(search, variant=type(variant)(inputs)))


def _parts(data: StudyData) -> Iterator[tuple[Array, Array]]:
    """Masks of the tuning documents: those to train on, and those to predict.

    A single fold, such as dev, is predicted in two halves, so that the teacher can be calibrated on the other half.
    """
    if data.fold_count > 1:
        yield from zip(data.train_masks, data.fold_masks, strict=True)
        return
    dev = data.validated
    groups = dev.groups if dev.groups.any() else np.arange(len(dev))
    halves = np.full(len(data.tuning), -1)
    halves[data.folds >= 0] = equal_folds(data.task.strata(dev), groups, 2, seed=0)
    for half in range(2):
        yield data.train_masks[0], halves == half
