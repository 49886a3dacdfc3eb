"""The user attribute `ngrams` of a trial."""

from pathlib import Path

import optuna
import pytest

import gramtune
from gramtune.model.file.archive import load_model
from gramtune.report.data import ReportData
from tests import oracle
from tests.crew import trials, write_puppet_study
from tests.support import FEATURES, SQLITE, blend_of, study_keys, table

pytestmark = pytest.mark.usefixtures("light_runs")


def trials_of_objective(keys, train):
    objective = gramtune.objective(keys, train=train, test=table(10, seed=1))
    study = optuna.create_study(direction=objective.direction, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=3)
    return study.trials


@pytest.mark.parametrize("variant", ["ridge", "svm"])
def test_an_exact_trial_has_the_size_of_scikit_learns_vocabulary(variant):
    train = table(40)
    for trial in trials_of_objective(study_keys(variant, {"normalize": "none"}), train):
        rows, _ = oracle.rows(trial.user_attrs["all_params"], train.text, train.text)
        assert trial.user_attrs["ngrams"] == rows.shape[1]


def test_a_trial_of_words_has_the_size_of_scikit_learns_vocabulary():
    train = table(40)
    space = {"max_df": {"low": 0.05, "high": 0.3}}
    keys = study_keys("word-svm", {"normalize": "none", "stop_words": "english"}, space=space)
    for trial in trials_of_objective(keys, train):
        vectorizer = oracle.word_vectorizer(trial.user_attrs["all_params"])
        assert trial.user_attrs["ngrams"] == vectorizer.fit_transform(train.text).shape[1]


@pytest.mark.parametrize("limit", [{}, pytest.param({"max_ngrams": 50}, marks=pytest.mark.slow)])
def test_the_only_trial_of_a_blend_has_the_size_of_the_model(limit):
    blend_of(table(60), ["kind"], space=FEATURES, **limit)
    (trial,) = trials(SQLITE, "demo/svm")
    assert trial.user_attrs["ngrams"] == ReportData.load(Path("storage/demo/blend")).setup.ngrams


@pytest.mark.slow
def test_a_trial_of_lower_orders_counts_its_own_ngrams_in_the_cut_model():
    space = FEATURES | {"char_ngrams": [2, 4]}
    blend_of(table(60), ["kind"], space=space, max_ngrams=200, enqueue=[{"char_ngrams": 2}])
    (trial,) = trials(SQLITE, "demo/svm")
    ((member, _),) = load_model(Path("storage/demo/blend/model.gramtune"))[0].members
    short_ngrams = [ngram for ngram in member.vocabulary.characters if len(ngram) <= 2]
    assert trial.user_attrs["ngrams"] == len(short_ngrams) + len(member.vocabulary.words) < 200


@pytest.mark.slow
def test_copied_trials_keep_their_size():
    keys = study_keys("ridge", trials=2)
    gramtune.run(keys, train=table(40))
    gramtune.run(keys, train=table(40), name="next", from_study="demo", trials=1)
    copies = optuna.load_study(study_name="next/ridge", storage=SQLITE).trials[:2]
    assert [copy.user_attrs["ngrams"] for copy in copies] == [
        trial.user_attrs["ngrams"] for trial in trials(SQLITE, "demo/ridge")
    ]


def test_a_trial_without_ngrams_has_no_size():
    objective = gramtune.objective(write_puppet_study())
    trial = optuna.trial.FixedTrial({"knob": 0.5})
    objective(trial)
    assert "ngrams" not in trial.user_attrs
