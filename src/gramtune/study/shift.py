"""Whether the texts that a model will meet can be told from those that it learns from. No label is read."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.evaluation.untuned import svm_margins
from gramtune.metrics.numbers import ranks
from gramtune.ngrams.common import CommonNgrams
from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.tasks.folds import equal_folds

_FEWEST_TEXTS = 50
_MOST_TEXTS = 1500
_MOST_CHARACTERS = 500
_FOLDS = 3
_C = 0.3
# The area under the curve must be this high beyond chance. A smaller shift is real, but changes a score little.
_LEAST_AUC = 0.55
_STANDARD_ERRORS = 2.5


def shift_warnings(dataset: Dataset, suggests_adapting: bool = True, has_groups: bool = False) -> Iterator[str]:
    """A warning for the test texts and for the unlabelled texts, if they differ from the training texts.

    Args:
        suggests_adapting: whether the study could learn from such texts with `adapt`, and does not yet.
        has_groups: whether the study sets `group`.
    """
    sample = dataset.tuning if dataset.tuning.picked is None else dataset.tuning.take(dataset.tuning.is_random)
    for name, corpus in (("test", dataset.test), ("unlabelled", dataset.unlabelled)):
        auc = shift_between(sample, corpus) if corpus and sample else None
        if not auc:
            continue
        seen = f"The {name} texts differ from the training texts (they can be told apart with a ROC AUC of {auc:.2f})"
        if dataset.tuning.dates is None:
            columns = "a column with the texts' time as `date`"
            if not has_groups:
                columns += ", or one with their source as `group`,"
            message = (
                f"{seen}, so the out-of-fold score and the probabilities may not hold for them. For a realistic score, "
                f"name {columns} under [data]."
            )
        else:
            message = f"{seen}. So the texts change over time, and the model's scores may change with them."
        if suggests_adapting:
            message += (
                " The model can also learn from those texts, without reading any labels of theirs: set "
                '`adapt = "iterative"` at the top of the study file.'
            )
        yield message


def shift_between(training: Corpus, new: Corpus) -> float | None:
    """The cross-validated ROC AUC of a classifier that tells the two corpora apart, if it shows a shift.

    A group lies in one fold. So new groups of the same kind, which the study's folds allow for, are no shift.
    """
    old_sample = _sample(training)
    new_sample = _sample(new.take(~new.is_among(training)))
    if min(len(old_sample), len(new_sample)) < _FEWEST_TEXTS:
        return None
    both = old_sample + new_sample
    is_new = np.repeat([0, 1], [len(old_sample), len(new_sample)])
    # With dates, the groups are mostly periods, and their difference is the very thing to find.
    groups = np.arange(len(both)) if training.dates is not None else both.groups
    aucs = _fold_aucs(both.texts, is_new, equal_folds(is_new, groups, _FOLDS, seed=0))
    if not aucs:
        return None
    auc = float(np.mean(aucs))
    standard_error = np.sqrt((1 / len(old_sample) + 1 / len(new_sample)) / 12)  # of the AUC of a random guess
    return auc if auc - _STANDARD_ERRORS * standard_error > _LEAST_AUC else None


def _fold_aucs(texts: Sequence[str], is_new: Array, folds: Array) -> list[float]:
    """A linear SVM's AUC on each fold that has both kinds of texts, in it and outside it."""
    starts = [text[:_MOST_CHARACTERS] for text in texts]
    config = FeatureConfig(3, 1, "words", sublinear_tf=True, tokens="punctuation")
    rows = CommonNgrams(starts, config, min_texts=3).of_training(np.ones(len(starts), bool)).rows(config).matrix()
    weights = _C * len(is_new) / (2 * np.bincount(is_new)[is_new])  # Both kinds weigh the same in all.
    aucs = []
    for fold in range(_FOLDS):
        held_out = folds == fold
        if len(set(is_new[held_out])) < 2 or len(set(is_new[~held_out])) < 2:
            continue
        training_first = Rows.of_matrix(rows[np.argsort(held_out, kind="stable")])
        margins = svm_margins(training_first, is_new[~held_out, None] == 1, weights[~held_out])[:, 0]
        places = ranks(-margins)
        of_new = is_new[held_out] == 1
        aucs.append(0.5 + (places[of_new].mean() - places[~of_new].mean()) / len(places))
    return aucs


def _sample(corpus: Corpus) -> Corpus:
    """A seeded sample with no copies, since a text in one fold would give its copy in another away."""
    return corpus.take(np.random.RandomState(0).permutation(np.unique(corpus.first_copies))[:_MOST_TEXTS])
