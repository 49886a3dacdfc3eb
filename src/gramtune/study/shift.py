"""Whether the texts that a model will meet can be told from those that it learns from. No label is read."""

from collections.abc import Iterator

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.evaluation.baselines import fast_linear_svc
from gramtune.metrics.numbers import ranks
from gramtune.ngrams.common import CommonNgrams
from gramtune.runtime.features import FeatureConfig
from gramtune.tasks.folds import equal_folds

_FEWEST_TEXTS = 50
_MOST_TEXTS = 1500
_MOST_CHARACTERS = 500
# The area under the curve must be this high beyond chance. A smaller shift is real, but changes a score little.
_LEAST_AUC = 0.55
_STANDARD_ERRORS = 2.5


def shift_warnings(dataset: Dataset) -> Iterator[str]:
    for name, texts in (("test", dataset.test), ("unlabelled", dataset.unlabelled)):
        if texts and (auc := shift_between(dataset.tuning, texts)):
            scores = "the out-of-fold score and the probabilities will not hold there"
            remedy = "To get a score that does, name the texts' source as `group` or their time as `date`."
            if dataset.tuning.dates is not None:
                remedy = "With `date`, and `group` for their source, the folds allow for a usual change, not for more."
                scores = scores.replace("will", "may")
            yield (
                f"The {name} texts can be told from the training texts (AUC {auc:.2f}), so {scores}. {remedy} "
                'With `adapt = "iterative"`, a classifier learns from such texts.'
            )


def shift_between(training: Corpus, new: Corpus) -> float | None:
    """The cross-validated ROC AUC of a classifier that tells the two apart, if it shows a shift.

    A group lies in one fold, so that new groups of the same kind, which the study's folds allow for, are no shift.
    """
    samples = [_sample(corpus) for corpus in (training, new.take(~new.is_among(training)))]
    if (fewest := min(map(len, samples))) < _FEWEST_TEXTS:
        return None
    both = samples[0] + samples[1]
    is_new = np.repeat([0, 1], list(map(len, samples)))
    # With dates, the groups are mostly periods, and their difference is the very thing to find.
    groups = np.arange(len(both)) if training.dates is not None else both.groups
    folds = equal_folds(is_new, groups, 3, seed=0)
    texts = [text[:_MOST_CHARACTERS] for text in both.texts]
    config = FeatureConfig(3, 1, "words", sublinear_tf=True, tokens="punctuation")
    rows = CommonNgrams(texts, config, min_texts=3).of_training(np.ones(len(texts), bool)).rows(config).matrix()
    weights = 0.3 * len(both) / (2 * np.bincount(is_new)[is_new])
    scores = []
    for held_out in (folds == fold for fold in range(3)):
        if len(set(is_new[held_out])) == len(set(is_new[~held_out])) == 2:
            margins = fast_linear_svc(rows[~held_out], is_new[~held_out], weights[~held_out], rows[held_out])
            places = ranks(-margins)
            chosen = is_new[held_out] == 1
            scores.append(0.5 + (places[chosen].mean() - places[~chosen].mean()) / len(places))
    error = np.sqrt((1 / fewest + 1 / (len(both) - fewest)) / 12)
    return float(np.mean(scores)) if scores and np.mean(scores) - _STANDARD_ERRORS * error > _LEAST_AUC else None


def _sample(corpus: Corpus) -> Corpus:
    """Copies are left out, since one would give the other away."""
    return corpus.take(np.random.RandomState(0).permutation(np.unique(corpus.first_copies))[:_MOST_TEXTS])
