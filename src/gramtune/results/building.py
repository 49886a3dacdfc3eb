"""From a result's members to one exported model. Its weights, calibration and decision rule are fitted out of fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.console import ProgressBar
from gramtune.errors import InputError
from gramtune.model.export_archive import as_stored
from gramtune.model.linear import DensePart, ExportedModel, decided
from gramtune.processes import map_in_pool
from gramtune.results.blend import blend_weights
from gramtune.results.compact import LinearMember, Pruner, Refit, distinct_mask
from gramtune.tasks.base import Prediction
from gramtune.tasks.calibration import SmoothLoss
from gramtune.tasks.decisions import fit_decision_rules
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseVariant

_MOST_NGRAMS = 50_000  # Out of fold, twice as many gained under 0.002.
_LARGEST_TARGET = 1e30  # The weights are applied in single precision.
_MOST_WEIGHTS = 4_000_000  # At two bytes each, they keep the file under 10 MB.


class Export(NamedTuple):
    """`out_of_fold` holds the predictions of the validated documents, each by an export made without its fold."""

    model: ExportedModel
    out_of_fold: Prediction


def build_export(
    cv: CrossValidation, members: Sequence[LinearMember], max_ngrams: int | None, min_texts: int, workers: int
) -> Export:
    """`members` come heaviest first. By default, `max_ngrams` is what keeps the file small."""
    data, task, corpus, training = cv.data, cv.task, cv.data.validated, cv.data.final_training
    sizes = [np.abs(values).max() for values in task.gold(corpus).values() if task.numeric]
    if not all(1 / _LARGEST_TARGET < size < _LARGEST_TARGET for size in sizes):
        raise InputError("An export's weights cannot hold targets of this size. Rescale them, or set `standardize`.")
    targets = list(dict.fromkeys(member.target for member in members))
    targets.sort(key=lambda name: task.targets.index(name) if name in task.targets else len(task.targets))
    max_ngrams = max_ngrams or min(_MOST_NGRAMS, _MOST_WEIGHTS // sum(map(task.score_columns, targets)))
    dense = [member.variant.inputs for member in members if isinstance(member.variant, DenseVariant)]
    inputs = (
        dense[0].without_rare_categories(training.take(distinct_mask(training.texts)), min_texts) if dense else None
    )
    pruner = Pruner.prepare(data, cv.seed, members, inputs, max_ngrams, min_texts)
    if not (len(pruner.candidates) or inputs):
        raise InputError(f"No n-gram occurs in {min_texts} distinct training texts; lower --min-texts.")

    parts = [(np.arange(len(data.tuning)) < len(training), True), *((~rows, False) for rows in data.fold_masks)]
    with ProgressBar("Refitting on the kept n-grams", len(parts)) as bar:
        final, *folds = map_in_pool(_refit, pruner, parts, workers, lambda _: bar.advance())

    outputs, sparse_weights, dense_weights, intercepts = {}, [], [], []
    for name in targets:
        places = [at for at, member in enumerate(members) if member.target == name]
        loss = SmoothLoss.of(task, corpus, name)
        scores = [np.concatenate([fold.held_out[at] for fold in folds])[data.validated_order] for at in places]
        shares = blend_weights(scores, loss)
        blended = np.tensordot(shares, scores, 1)
        calibration = loss.calibration(blended, mix_classes=True)
        outputs[name] = calibration.linear(blended)

        # Blending and calibrating are both linear, so they fold into the weights.
        sparse_weights.append(np.zeros((len(final.columns), blended.shape[1])))
        dense_weights.append(np.zeros((inputs.width if inputs else 0, blended.shape[1])))
        intercepts.append(calibration.intercepts.copy())
        for share, at in zip(shares, places, strict=True):
            total = (dense_weights if members[at].variant.reads_side_inputs else sparse_weights)[-1]
            total += final.models[at].weights @ (share * calibration.matrix)
            intercepts[-1] += final.models[at].intercepts @ (share * calibration.matrix)

    decisions = fit_decision_rules(task, cv.metric, corpus, decided(task, outputs, ()), data.fold_training)
    dense_part = None
    if inputs and final.scaling and np.hstack(dense_weights).any():
        dense_part = DensePart(inputs, final.scaling, np.hstack(dense_weights))
    vocabulary, weights = pruner.candidates.take(final.columns), as_stored(np.hstack(sparse_weights))
    model = ExportedModel(task, targets, vocabulary, final.idf, weights, np.hstack(intercepts), dense_part, decisions)
    return Export(model, decided(task, outputs, decisions))


def _refit(pruner: Pruner, rows: Array, is_final: bool) -> Refit:
    """Only the final fit needs its weights, which are large."""
    refit = pruner.refit(rows)
    return refit if is_final else refit._replace(models=[])
