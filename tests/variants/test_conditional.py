"""A define-by-run variant, from the search to the report."""

from pathlib import Path

import optuna
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import gramtune
from tests.crew import trials
from tests.support import SQLITE
from tests.variants.test_own import FRAME, plain_scores, run

pytestmark = pytest.mark.usefixtures("own_variants")


def by_run(trial):
    words = CountVectorizer(ngram_range=(1, trial.suggest_int("orders", 1, 2)))
    if trial.suggest_categorical("family", ["bayes", "logistic"]) == "bayes":
        return make_pipeline(words, MultinomialNB(alpha=trial.suggest_float("alpha", 0.01, 10, log=True)))
    return make_pipeline(words, LogisticRegression(C=trial.suggest_float("C", 0.5, 5, step=0.5), tol=0.01))


@pytest.mark.slow
@pytest.mark.parametrize("race", [False, True])
def test_a_conditional_space_reaches_the_blend_and_the_report(race):
    gramtune.register_variant("mine", by_run)
    written = run(45, blend=True, race=race)
    stored = [trial for trial in trials(SQLITE, "demo/mine") if trial.state.name == "COMPLETE"]
    kinds = {(trial.params["family"], *sorted(trial.params.keys() - {"family", "orders"})) for trial in stored}
    assert kinds == {("bayes", "alpha"), ("logistic", "C")}
    assert written["mine"]["finished"] == len(stored)
    by_slot = {trial.user_attrs["slot"]: trial for trial in stored}
    for member in written["blend"]["members"]:
        assert member["params"] == by_slot[member["slot"]].params
        fixed = optuna.trial.FixedTrial(member["params"])
        assert member["fold_scores"] == pytest.approx(plain_scores(by_run(fixed)), abs=1e-12)
    listed = pd.read_csv("storage/demo/blend/trials.csv")
    assert (listed.alpha.isna() == listed.C.notna()).all()
    assert "Score against alpha" in Path("storage/demo/report.html").read_text()
    predicted = gramtune.load("storage/demo/blend/model.gramtune").predict(FRAME.text).predicted_kind
    assert (predicted == FRAME.kind).mean() > 0.8
