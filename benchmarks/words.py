"""The first trials of the word-* variants on goemotions, against a plain pipeline."""

import warnings

import numpy as np

from benchmarks.measuring import print_table, search_of, timed
from gramtune.search.sampling import draw
from gramtune.variants.words import word_features
from tests import oracle


def run(bench):
    warnings.simplefilter("ignore")  # The slow corners of the space converge on neither side.
    budgets = {"word-logistic": 20, "word-svm": 20, "word-forest": 4}
    if bench.quick:
        budgets = {variant: trials // 4 for variant, trials in budgets.items()}
    rows = [compare(search_of(bench.study_file("goemotions"), variant), trials) for variant, trials in budgets.items()]
    print_table(
        ["CPU s a trial", "features", "plain features", "ratio", "whole trial", "plain whole trial", "ratio"], rows
    )


def compare(search, sampled):
    """Features are timed over all the study's trials, counting included; whole trials over the first few."""
    cv = search.cv
    texts = np.array(search.cv.corpus.texts, object)
    trials = [draw(cv.space, cv.seed, slot) for slot in range(500)]
    evaluator = search.variant.evaluator(cv)
    (labels,) = cv.task.gold(cv.corpus).values()

    def all_features():
        for params in trials:
            for fold in range(cv.data.fold_count):
                word_features(evaluator.train_sets[fold], params)

    def plain_features(params, held):
        vectorizer = oracle.word_vectorizer(params)
        return vectorizer.fit_transform(texts[~held]), vectorizer.transform(texts[held])

    def plain_fit(params, held, train, new):
        weights = cv.task.weights(cv.corpus.take(~held))
        return oracle.word_classifier(search.variant.name, params).fit(train, labels[~held], weights).predict(new)

    features = timed(all_features)[0] / len(trials)
    whole = plain = plain_whole = 0
    for params in trials[:sampled]:
        whole += timed(list, evaluator.fold_scores(cv.targets[0], params))[0] / sampled
        for held in cv.data.fold_masks:
            seconds, matrices = timed(plain_features, params, held)
            plain += seconds / sampled
            plain_whole += (seconds + timed(plain_fit, params, held, *matrices)[0]) / sampled
    return f"`{search.variant.name}`", features, plain, plain / features, whole, plain_whole, plain_whole / whole
