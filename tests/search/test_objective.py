import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import optuna
import pytest

import gramtune
from tests.support import study_keys, table, write_study


def test_a_study_of_the_wrong_direction_is_refused():
    with pytest.raises(gramtune.GramtuneError, match='direction="maximize"'):
        optuna.create_study().optimize(gramtune.objective(write_study(metric="spearman")), n_trials=1)
    assert gramtune.objective(write_study()).direction == "minimize"


def test_a_pruner_can_stop_a_trial_after_a_fold():
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.ThresholdPruner(lower=2))
    study.optimize(gramtune.objective(write_study(metric="spearman"), train=table(40)), n_trials=1)
    assert (study.trials[0].state.name, list(study.trials[0].intermediate_values)) == ("PRUNED", [0])


def test_a_target_picks_one_of_several_studies():
    write_study("ridge-factored")
    with pytest.raises(gramtune.GramtuneError, match="'x', 'y'"):
        gramtune.objective("study.toml")
    trial = optuna.trial.FixedTrial({"char_ngrams": 2, "word_ngrams": 1, "lowercase": "none", "alpha": 1.0})
    factored = gramtune.objective("study.toml", target="y")(trial)
    assert factored == gramtune.objective(write_study(data={"targets": ["y"]}))(trial)


def test_a_study_may_have_several_objectives():
    objective = gramtune.objective(write_study(), train=table(40))
    study = optuna.create_study(directions=["maximize", objective.direction])
    study.optimize(lambda trial: (objective(trial), trial.user_attrs["ngrams"])[::-1], n_trials=2)
    for trial in study.trials:
        assert trial.values == pytest.approx([trial.user_attrs["ngrams"], np.mean(trial.user_attrs["fold_scores"])])


@pytest.mark.parametrize(
    ("variant", "keys"),
    [
        ("ridge", {}),
        ("svm", {"blend": True, "data": {"targets": ["kind"]}}),
        ("word-svm", {}),
        ("ridge", {"variants": ["puppet"], "space": {"flaw": "none"}, "data": {"targets": ["x"]}}),
    ],
)
def test_a_pickled_objective_gives_the_same_score(variant, keys):
    objective = gramtune.objective(study_keys(variant, **keys), train=table(60))
    study = optuna.create_study(direction=objective.direction, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=1)
    copy = pickle.loads(pickle.dumps(objective))
    assert copy(optuna.trial.FixedTrial(study.best_params)) == study.best_value
    assert copy.direction == objective.direction


@pytest.mark.slow
def test_the_objective_works_in_a_fresh_process():
    objective = gramtune.objective(write_study(blend=True))
    trial = optuna.trial.FixedTrial({"char_ngrams": 2, "word_ngrams": 1, "lowercase": "none", "alpha": 1.0})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(objective, trial).result() == pytest.approx(objective(trial))
