"""Optuna's samplers and pruners inside `run`."""

import re
from pathlib import Path

import numpy as np
import optuna
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.sampling import distributions, draw_sobol, slot_seed
from gramtune.search.storage import catalogue
from gramtune.search.strategy.planner import Strategy
from gramtune.study.run import work
from gramtune.studyfile.space import Choice, Range
from tests.crew import outcomes, trials
from tests.support import SQLITE, job_of, slow_on_postgresql, summary, table, write_study

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
SIX_POINTS = {"char_ngrams": {"low": 1, "high": 3}, "word_ngrams": [1, 2], "lowercase": "none", "alpha": 1}


def distinct(stored):
    return len({frozenset(trial.params.items()) for trial in stored})


def test_qmc_walks_along_optunas_own_sequence():
    space = {"C": Range(0.01, 9.0, log=True), "a": Range(1, 5), "b": Choice(("x", "y", "z")), "c": Range(1, 30, True)}
    study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True, seed=3))
    for _ in range(17):
        study.tell(study.ask(distributions(space)), 0)
    for slot, trial in enumerate(study.trials[1:]):  # Optuna draws its first trial at random.
        assert draw_sobol(space, 3, slot) == pytest.approx(trial.params)
    places = sorted(draw_sobol({"x": Range(0.0, 2048.0)}, 3, slot)["x"] for slot in range(2048))
    assert np.array_equal(np.floor(places), np.arange(2048))


def test_tpe_draws_what_optuna_would_and_builds_a_model(command):
    command("run", write_study(sampler="tpe", trials=24, metric="rmse"))
    stored = trials(SQLITE, "demo/ridge")
    plain = optuna.create_study(direction="minimize")
    for slot, trial in enumerate(stored):
        plain.sampler = optuna.samplers.TPESampler(seed=slot_seed(0, slot))
        asked = plain.ask(trial.distributions)
        assert asked.params == trial.params
        plain.tell(asked, trial.value)
    best = plain.best_trial
    assert summary()["members"][0]["params"]["alpha"] == best.params["alpha"]
    page = Path("storage/demo/report.html").read_text()
    assert "by TPE" in page
    assert "not a random sample" in page
    assert "Importance of each" not in page


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["qmc", "tpe"])
def test_one_worker_gives_the_same_trials_in_one_run_or_two(command, sampler):
    write_study(sampler=sampler)
    for name, budgets in (("once", [14]), ("twice", [12, 14])):
        for budget in budgets:
            command("worker", "study.toml", "--name", name, "--trials", budget, "--workers", 1)
    assert outcomes(SQLITE, "once/ridge") == outcomes(SQLITE, "twice/ridge")
    assert {trial.user_attrs["origin"] for trial in trials(SQLITE, "once/ridge")} == {sampler}


@pytest.mark.parametrize("make", [lambda: "tpe", lambda: optuna.samplers.TPESampler(seed=0)])
def test_workers_never_draw_one_point_twice_and_a_lost_slot_keeps_its_parameters(storage, make):
    with Options().database() as database:
        (studies,) = catalogue.register(database, [job_of("ridge", table(), space=SIX_POINTS)], [7], True, "")
        first, second = (TrialQueue(database, *studies.values(), 7, Strategy(make())) for _ in range(2))
        second.writer.worker = "elsewhere"
        attempts = [queue.claim()[0] for queue in (first, second) * 3]
        assert distinct(attempts) == 6
        first.crashed(2)
        again = TrialQueue(database, *studies.values(), 7).claim()[0]
        assert (again.slot, again.params, again.origin) == (2, attempts[2].params, attempts[2].origin)
        assert second.claim()[0].slot == 6  # With no new point left, the budget is still spent.


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: optuna.samplers.GridSampler({"char_ngrams": [1, 2, 3], "word_ngrams": [1, 2]}, seed=0),
        lambda: optuna.samplers.BruteForceSampler(seed=0),
        lambda: optuna.samplers.QMCSampler(seed=0),
    ],
)
def test_a_sampler_with_a_state_goes_on_in_a_later_run(make):
    write_study("ridge-factored", space=SIX_POINTS, test=False)
    for budget in (3, 7):
        work(load_settings("study.toml", Options(trials=budget, sampler=make())))
    for target in "xy":
        stored = trials(SQLITE, f"demo/ridge-factored/{target}")
        assert (len(stored), distinct(stored[:6])) == (7, 6)
        assert stored[0].user_attrs["origin"] == type(make()).__name__
        assert "origin" not in stored[6].user_attrs  # The sampler had no new point, so that one was drawn at random.


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["ridge", "svm"])
@slow_on_postgresql
def test_a_pruner_decides_as_it_does_in_optuna_itself(storage, variant):
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
    written = gramtune.run(write_study(variant, trials=12), pruner=pruner, workers=1)[variant]
    stored = trials(storage, f"demo/{variant}")
    objective = gramtune.objective("study.toml")
    plain = optuna.create_study(direction=objective.direction, pruner=pruner)
    for trial in stored:
        plain.enqueue_trial(trial.params)
    plain.optimize(objective, n_trials=12)
    assert [trial.state for trial in stored] == [trial.state for trial in plain.trials]
    for ours, theirs in zip(stored, plain.trials, strict=True):
        assert ours.intermediate_values == pytest.approx(theirs.intermediate_values)
        assert ours.value == pytest.approx(theirs.value)
    assert written["pruned"] == sum(trial.state.name == "PRUNED" for trial in plain.trials) > 0
    assert (written["finished"] + written["pruned"], written["failed"]) == (12, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sampler": "bayes"}, "'random', 'qmc' or 'tpe'"),
        ({"sampler": optuna.samplers.TPESampler}, "TPESampler()"),
        ({"pruner": "median"}, "MedianPruner()"),
        ({"pruner": optuna.pruners.ThresholdPruner(lower=2)}, "let no trial"),
    ],
)
def test_a_sampler_or_pruner_that_cannot_work_is_named(arguments, cause):
    with pytest.raises(gramtune.GramtuneError, match=re.escape(cause)):
        gramtune.run(write_study(), **arguments)


def test_wilcoxons_pruner_gets_each_folds_own_score():
    pruner = optuna.pruners.WilcoxonPruner(p_threshold=0.3)
    work(load_settings(write_study(trials=6, folds=5), Options(pruner=pruner, workers=1)))
    stored = trials(SQLITE, "demo/ridge")
    plain = optuna.create_study(direction="minimize", pruner=pruner)
    for trial in stored:
        assert list(trial.intermediate_values.values()) == trial.user_attrs["fold_scores"]
        plain.enqueue_trial(trial.params)
    plain.optimize(gramtune.objective("study.toml"), n_trials=6)
    assert "PRUNED" in [trial.state.name for trial in stored]
    for ours, theirs in zip(stored, plain.trials, strict=True):
        assert ours.intermediate_values == pytest.approx(theirs.intermediate_values)


def test_successive_halving_keeps_its_rungs_in_a_later_run():
    write_study(folds=4)
    for name, budgets in (("once", [9]), ("thrice", [3, 6, 9])):
        for budget in budgets:
            pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1)
            work(load_settings("study.toml", Options(trials=budget, name=name, pruner=pruner, workers=1)))
    assert outcomes(SQLITE, "once/ridge") == outcomes(SQLITE, "thrice/ridge")
    assert "PRUNED" in [state for _, state, *_ in outcomes(SQLITE, "once/ridge")]
