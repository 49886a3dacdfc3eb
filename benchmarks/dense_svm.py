"""The solver of `dense-svm` against `LinearSVC` and scipy's L-BFGS-B, on the variant's portfolio and five folds."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight

from benchmarks.measuring import print_table, timed
from gramtune.solvers.dense_svm import Spectrum, solve
from gramtune.variants.dense_svm import DenseSvm

TARGETS = {"crisislex": "type", "banking77": "category"}
WIDTHS = {"all": 1152, "inner": 768, "last": 384}  # as with MiniLM
FOLDS = 5
SAMPLED_CLASSES = 4
"""The libraries fit one class at a time, so `LinearSVC` is timed on a few classes and scaled to all."""


class Timing(NamedTuple):
    """CPU seconds for all classes of one fold, and the largest difference from gramtune's held-out distances."""

    seconds: float
    difference: float


def run(bench):
    solve(np.eye(2), np.array([[1.0], [-1.0]]))  # This compiles the kernels.
    contenders = {"LinearSVC, primal": primal_svc, "LinearSVC, dual": dual_svc, "L-BFGS-B": lbfgsb}
    for corpus, target in TARGETS.items():
        table = pd.read_csv(bench.data / corpus / "train.csv", keep_default_na=False)
        vectors = stand_in_embeddings(table["text"])
        codes = pd.factorize(table[target])[0]
        held_out = np.arange(len(table)) % FOLDS == 0

        own_seconds = 0
        timings = {name: [] for name in contenders}
        for params in DenseSvm.portfolio:
            rows = normalize(vectors[:, : WIDTHS[params["layers"]]])
            costs = signed_costs(codes[~held_out], params)
            seconds, weights = timed(own_solver, rows[~held_out], costs)
            own_seconds += seconds
            for name, contender in contenders.items():
                seconds, theirs, classes = contender(rows[~held_out], costs)
                errors = distances(rows[held_out], theirs - weights[:, classes])
                timings[name].append(Timing(seconds, np.abs(errors).max()))

        lines = [("gramtune", FOLDS * own_seconds, 1, 0)]
        for name, trials in timings.items():
            seconds = sum(trial.seconds for trial in trials)
            lines.append((name, FOLDS * seconds, seconds / own_seconds, max(trial.difference for trial in trials)))
        title = f"{corpus}, {len(table):,} rows, {codes.max() + 1} classes"
        print_table([title, "CPU s", "÷ gramtune", "largest difference"], lines)


def stand_in_embeddings(texts):
    """Centred SVD coordinates of the texts' tf-idf rows, which need no encoder."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=8000, sublinear_tf=True, dtype=np.float32)
    vectors = TruncatedSVD(max(WIDTHS.values()), n_iter=1, random_state=0).fit_transform(
        vectorizer.fit_transform(texts)
    )
    return vectors - vectors.mean(axis=0)


def signed_costs(codes, params):
    """(rows, classes) each row's C, negative outside its class. liblinear balances only the positive side."""
    classes = np.unique(codes)
    class_weights = np.ones(len(classes))
    if params["class_weight"] == "balanced":
        class_weights = compute_class_weight("balanced", classes=classes, y=codes)
    return params["C"] * np.where(codes[:, None] == classes, class_weights, -1).astype(np.float32)


def distances(rows, weights):
    return rows @ weights[:-1] + weights[-1]


def own_solver(rows, costs):
    """A cold fit that also decomposes the rows, which a search does only once for each fold and width."""
    return solve(rows, costs, spectrum=Spectrum.of(rows)).weights


def primal_svc(rows, costs):
    """scikit-learn's defaults."""
    return linear_svc(rows, costs, dual=False)


def dual_svc(rows, costs):
    """Coordinate descent with liblinear's own tolerance, which is far looser than scikit-learn's."""
    return linear_svc(rows, costs, dual=True, tol=0.1, random_state=0)


def linear_svc(rows, costs, **settings):
    def fit(column, **limits):
        with warnings.catch_warnings(action="ignore"):
            return LinearSVC(**settings, **limits).fit(rows, column > 0, sample_weight=np.abs(column))

    # A fit of all classes would check and copy the rows only once.
    copying, _ = timed(fit, costs[:, 0], max_iter=0)
    classes = np.linspace(0, costs.shape[1] - 1, SAMPLED_CLASSES).astype(int)
    solving = 0
    weights = []
    for code in classes:
        seconds, model = timed(fit, costs[:, code])
        solving += seconds - copying
        weights.append(np.append(model.coef_, model.intercept_))
    return copying + solving * costs.shape[1] / len(classes), np.column_stack(weights), classes


def lbfgsb(rows, costs):
    """All classes as one problem with float32 products, stopped once the objective gains under 1e-7 of itself."""
    shape = (rows.shape[1] + 1, costs.shape[1])
    signs = np.sign(costs)

    def objective_and_gradient(flat):
        weights = flat.reshape(shape)
        shortfalls = np.maximum(1 - signs * distances(rows, weights.astype(np.float32)), 0)
        pulls = costs * shortfalls
        loss = np.sum(np.abs(pulls) * shortfalls, dtype=np.float64)
        gradient = weights - 2 * np.vstack([rows.T @ pulls, pulls.sum(axis=0)])
        return flat @ flat / 2 + loss, gradient.ravel()

    start = np.zeros(shape).ravel()
    seconds, result = timed(minimize, objective_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-7)
    return seconds, result.x.reshape(shape), np.arange(costs.shape[1])
