import optuna
import pytest

import gramtune
from tests.support import table, write_study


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
