"""A registered tf-idf and logistic-regression pipeline on banking77, beside scikit-learn on the same trials."""

import os

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, RandomizedSearchCV
from sklearn.pipeline import Pipeline

import gramtune
from benchmarks.measuring import print_table, stored_results, timed
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.run import work

TRIALS = 8
SPACE = {"words__sublinear_tf": [False, True], "model__C": {"low": 1.0, "high": 30.0, "log": True}}


def run(bench):
    pipeline = Pipeline([("words", TfidfVectorizer()), ("model", LogisticRegression())])
    gramtune.register_variant("mine", pipeline, SPACE)
    data = {"train": str(bench.data / "banking77/train.csv"), "text": "text", "targets": ["category"]}
    keys = {"name": "own", "variants": ["mine"], "trials": TRIALS, "metric": "accuracy", "data": data}
    started = sum(os.times()[:4])
    work(study := load_settings(keys, Options(workers=1)))
    ours = sum(os.times()[:4]) - started

    cv = make_plan(study).searches[0].cv
    trials = stored_results("own/mine")
    candidates = [{name: [trial.params[name]] for name in SPACE} for trial in trials]
    search = RandomizedSearchCV(pipeline, candidates, n_iter=TRIALS, cv=PredefinedSplit(cv.data.folds), refit=False)
    theirs, _ = timed(search.fit, cv.corpus.texts, cv.corpus.targets["category"])
    scores = np.transpose([search.cv_results_[f"split{fold}_test_score"] for fold in range(cv.data.fold_count)])
    by_c = {params["model__C"]: row for params, row in zip(search.cv_results_["params"], scores, strict=True)}
    difference = max(np.abs(by_c[trial.params["model__C"]] - trial.fold_scores).max() for trial in trials)
    print_table(
        ["trials", "CPU s", "`RandomizedSearchCV`'s", "ratio", "largest difference of a fold score"],
        [(TRIALS, ours, theirs, theirs / ours, difference)],
    )
