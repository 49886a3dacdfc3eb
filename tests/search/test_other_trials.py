"""Trials that no sampler of this study drew: enqueued, copied, added by the objective, or foreign."""

import json
from pathlib import Path

import optuna
import pandas as pd
import pytest
from optuna.trial import TrialState

import gramtune
from gramtune.plan.options import Options
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage import catalogue
from tests.crew import Puppet, trials, write_puppet_study
from tests.support import SMALL_SPACE, SQLITE, job_of, slow_on_postgresql, summary, table, write_study

GOOD = {"char_ngrams": 3, "word_ngrams": 1, "lowercase": "none", "alpha": 0.25}


@pytest.fixture
def load():
    opened = []

    def study(url=SQLITE, name="demo/ridge"):
        opened.append(optuna.storages.RDBStorage(Options(storage=url).address.for_optuna))
        return optuna.load_study(study_name=name, storage=opened[-1], pruner=optuna.pruners.NopPruner())

    yield study
    for storage in opened:
        storage.engine.dispose()


def status(command, *flags):
    (study,) = json.loads(command("best", "study.toml", "--json", "--top", 99, *flags).out)["studies"]
    return study


def progress(command):
    shown = status(command)
    return shown["budget"], shown["finished"], shown["failed"]


@pytest.mark.parametrize("sampler", ["random", "tpe"])
@slow_on_postgresql
def test_enqueue_tables_run_first_and_once(storage, command, sampler):
    tables = [GOOD, {"alpha": 2, "C": 1}, {"C": 0.5, "char_ngrams": 2, "variant": "svm"}]
    write_study(data={"targets": ["part"]}, variants=["ridge", "svm"], enqueue=tables, sampler=sampler)
    for _ in range(2):
        command("worker", "study.toml")
    ridge, svm = (trials(storage, f"demo/{variant}") for variant in ("ridge", "svm"))
    assert [trial.state for trial in ridge + svm] == [TrialState.COMPLETE] * 8
    assert (ridge[0].params, ridge[1].params["alpha"]) == (GOOD, 2)
    assert ridge[0].value == gramtune.objective("study.toml")(optuna.trial.FixedTrial(GOOD))
    assert [trial.user_attrs.get("origin") == "enqueued" for trial in ridge] == [True, True, False, False]
    assert (svm[0].params["char_ngrams"], svm[1].params["C"], svm[2].params["C"]) == (3, 1, 0.5)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"alpah": 1}, "Did you mean 'alpha'?"),
        ({"char_ngrams": 7}, "outside its space of 2..3"),
        ({"char_ngrams": 2.5}, "outside its space"),
        ({"alpha": True}, "outside its space"),
        ({"alpha": [1, 2]}, "outside its space"),
        ({"sublinear_tf": True}, "outside its space of false"),
        ({"tokens": "punctuation"}, "outside its space of whitespace"),
        ({"variant": "rigde"}, "Did you mean 'ridge'?"),
    ],
)
def test_a_bad_enqueue_table_is_refused_before_any_trial(command, wanted, cause):
    for verb in ("check", "run"):
        assert cause in command(verb, write_study(enqueue=[wanted]), status=2).err
    assert not Path("storage").exists()


@slow_on_postgresql
def test_trials_enqueued_through_optuna_run_even_when_the_budget_is_spent(storage, command, load):
    command("worker", write_study())
    study = load(storage)
    study.enqueue_trial({"char_ngrams": 8})
    study.enqueue_trial(
        GOOD, user_attrs=study.best_trial.user_attrs | {"problem_digest": "another", "converged": False}
    )
    assert "`char_ngrams` is 8, outside" in command("worker", "study.toml", "--trials", 4).err
    *_, refused, good = study.trials
    assert (refused.state, good.state, good.params) == (TrialState.FAIL, TrialState.COMPLETE, GOOD)
    assert progress(command) == (5, 5, 0)


def test_an_unclaimed_result_never_lands_in_an_enqueued_trial_that_took_its_slot(load):
    with Options().database() as database:
        (studies,) = catalogue.register(database, [job_of("ridge", table())], [2], True, "")
        cheap, other = (TrialQueue(database, *studies.values(), 2) for _ in range(2))
        attempt = cheap.planner.new_attempt(0)
        load().enqueue_trial(GOOD)
        assert other.claim()[0].slot == attempt.slot
        attempt.fold_scores = [0.5] * 3
        cheap.record([attempt])
    assert [(trial.state, trial.params) for trial in load().trials] == [(TrialState.RUNNING, GOOD)]


@pytest.mark.slow
@slow_on_postgresql
def test_the_objectives_trials_join_the_ensemble_and_foreign_ones_are_named_once(storage, command, load):
    other_rows = gramtune.objective(write_study(seed=1))
    sublinear = gramtune.objective(write_study(space=SMALL_SPACE | {"sublinear_tf": True}))
    command("worker", write_study(ensemble=9))
    study = load(storage)
    study.optimize(gramtune.objective("study.toml"), n_trials=2)
    study.optimize(sublinear, n_trials=1)
    study.optimize(other_rows, n_trials=1)
    study.optimize(lambda trial: 9 + trial.suggest_float("unheard_of", 0, 1), n_trials=1)
    study.add_trial(optuna.trial.create_trial(value=9, user_attrs={"slot": "x", "fold_scores": None}))
    study.add_trial(study.trials[0])
    study.ask()

    assert command("run", "study.toml", "--trials", 5).err.count("'7', '8', '9', '10'") == 1
    members = {member["slot"]: member for member in summary()["members"]}
    assert sorted(members) == [-7, -6, -5, 0, 1, 2, 3, 4]
    assert members[-7]["params"]["sublinear_tf"] is True
    assert members[-5]["score"] == study.trials[4].value
    shown = status(command)
    assert (shown["finished"], shown["added"], shown["running"], len(shown["best"])) == (8, 3, 0, 8)


@pytest.mark.slow
def test_another_studys_trials_take_no_slot(command, load):
    command("worker", write_study(trials=6, space=SMALL_SPACE | {"sublinear_tf": True}, name="other"))
    command("worker", write_study(trials=2))
    load().add_trials(load(name="other/ridge").trials)
    assert "'2', '3', '4', '5', '6', '7'" in command("worker", "study.toml", "--trials", 4).err
    assert sorted(trial["slot"] for trial in status(command)["best"]) == [0, 1, 2, 3]


def test_an_optional_parameter_may_be_set_in_one_study_of_several(command, load):
    write_study("ridge-factored", space=SMALL_SPACE | {"tokens": "punctuation"}, blend=True)
    objective = gramtune.objective("study.toml", target="x")
    command("worker", write_study("ridge-factored", trials=2, blend=True))
    load(name="demo/ridge-factored/x").optimize(objective, n_trials=1)
    command("ensemble", "study.toml")
    tokens = pd.read_csv("storage/demo/blend/trials.csv").tokens
    assert tokens.value_counts().to_dict() == {"whitespace": 4, "punctuation": 1}


def test_from_refuses_a_variant_that_has_gained_a_parameter(command):
    command("worker", write_puppet_study(1))
    space = {"knob": 0.5, "seconds": 0.001, "flaw": "none", "new": [1, 2]}
    gramtune.register_variant("puppet", lambda new, **params: Puppet(**params), space)
    assert "parameters 'new'" in command("run", "study.toml", "--name", "b", "--from", "demo", status=2).err


def test_a_trial_completed_by_hand_uses_up_its_slot(command, load):
    write_study()
    with Options().database() as database:
        (studies,) = catalogue.register(database, [job_of("ridge", table())], [4], True, "")
        TrialQueue(database, *studies.values(), 4).claim()[0]
    load().tell(0, 9.0)
    assert "left out" in command("worker", "study.toml").err
    assert progress(command) == (4, 3, 1)


@slow_on_postgresql
def test_from_keeps_every_trial_with_all_its_parameters(storage, command, load):
    old_space = SMALL_SPACE | {"sublinear_tf": True, "lowercase": "all", "tokens": "punctuation"}
    command("worker", write_study(space=old_space, trials=8))
    old = [(trial["score"], trial["params"]) for trial in status(command)["best"]]
    write_study(space=SMALL_SPACE | {"char_ngrams": {"low": 3, "high": 4}}, ensemble=12, blend=True)
    flags = ["--name", "new", "--from", "demo"]
    assert "starts with 8 trials" in command("run", "study.toml", *flags, "--variant", "ridge").err
    command("delete", "demo", "--yes")
    command("worker", "study.toml", *flags)

    members = summary(name="new")["members"]
    assert [(member["score"], member["params"]) for member in members if member["slot"] < 0] == old
    drawn = [member["params"] for member in members if member["slot"] >= 0]
    assert [(params["sublinear_tf"], params["tokens"]) for params in drawn] == [(False, "whitespace")] * 4
    assert not {params["alpha"] for params in drawn} & {params["alpha"] for _, params in old}
    assert len(load(storage, "new/ridge").trials) == 12
    assert "taken over from elsewhere: 8." in Path("storage/new/report.html").read_text()


def test_from_gives_optuna_the_old_fixed_values_that_are_now_searched(command, load):
    command("worker", write_study())
    wider = SMALL_SPACE | {"sublinear_tf": [True, False], "tokens": ["punctuation", "whitespace"]}
    gramtune.run(write_study(space=wider, sampler="tpe"), name="new", from_study="demo")
    for old, new in zip(load().trials, load(name="new/ridge").trials[:4], strict=True):
        assert (new.params, new.value) == (old.params | {"sublinear_tf": False, "tokens": "whitespace"}, old.value)


def test_from_refuses_what_cannot_be_compared(command):
    command("worker", write_study())
    command("worker", "study.toml", "--name", "taken")
    cases = {
        "`metric` was rmse": ({"metric": "spearman"}, "new", "demo"),
        "`folds` was 3": ({"folds": 4}, "new", "demo"),
        "the texts differ": ({"train": table(seed=5)}, "new", "demo"),
        "none of this study's variants": ({"variant": "svm"}, "new", "demo"),
        "Did you mean 'demo'?": ({}, "new", "dema"),
        "another name": ({}, "demo", "demo"),
        "did not start from": ({}, "taken", "demo"),
    }
    for cause, (keys, new, old) in cases.items():
        assert cause in command("run", write_study(**keys), "--name", new, "--from", old, status=2).err
    assert "new/" not in command("list").out
