"""`run(callbacks=...)`."""

from pathlib import Path

import optuna
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.errors import InputError, OutOfTime
from gramtune.search.queue import loop
from gramtune.study.run import work
from tests.crew import outcomes, trials, write_puppet_study
from tests.support import SQLITE, slow_on_postgresql, write_study

pytestmark = pytest.mark.usefixtures("light_runs")


def search(*callbacks, **options):
    work(load_settings("study.toml", Options(callbacks=callbacks, **options)))


def stop_after(count):
    return optuna.study.MaxTrialsCallback(count, states=None)


@slow_on_postgresql
def test_a_callback_gets_each_stored_trial_and_the_stored_study(storage):
    seen = []

    def callback(study, trial):
        assert study.trials[-1] == trial
        study.set_user_attr("latest", trial.number)
        seen.append(trial)

    write_study(trials=5)
    search(callback)
    assert seen == trials(storage, "demo/ridge")
    assert [trial.state.name for trial in seen] == ["COMPLETE"] * 5
    search(callback)
    assert len(seen) == 5


def test_a_callback_that_raises_loses_no_trial():
    def callback(study, trial):
        if trial.number == 2:
            raise ConnectionError("the logger is down")

    write_study(trials=5)
    with pytest.raises(ConnectionError, match="the logger is down"):
        search(callback)
    assert [state for _, state, _, _ in outcomes(SQLITE, "demo/ridge")] == ["COMPLETE"] * 3
    search(callback)
    search(name="plain")
    assert outcomes(SQLITE, "demo/ridge") == outcomes(SQLITE, "plain/ridge")


def test_stopping_ends_each_studys_search_with_a_model():
    summary = gramtune.run(write_study("ridge-factored", trials=500), callbacks=[stop_after(3)])["ridge-factored"]
    assert [len(trials(SQLITE, f"demo/ridge-factored/{target}")) for target in "xy"] == [3, 3]
    assert summary["scores"]["test"]
    assert len(gramtune.load("storage/demo/ridge-factored/model.gramtune").predict(["a text"])) == 1


@pytest.mark.slow
def test_a_callback_can_enqueue_a_trial_after_the_last():
    def callback(study, trial):
        if trial.number == 1:
            study.enqueue_trial({"alpha": 7.0})

    write_study(trials=2)
    search(callback)
    assert trials(SQLITE, "demo/ridge")[2].params["alpha"] == 7


@pytest.mark.parametrize("callbacks", [print, ["print"], "print"])
def test_callbacks_must_be_a_list_of_functions(callbacks):
    with pytest.raises(InputError, match="list of functions"):
        gramtune.run("study.toml", callbacks=callbacks)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"time_limit": 1000}])
def test_stopping_also_ends_a_search_that_sets_its_own_budget(keys):
    study = write_study("svm", {"targets": ["kind"]}, blend=True, **keys)
    Path(study).write_text(Path(study).read_text().replace("trials = 4\n", ""))
    summary = gramtune.run(study, callbacks=[stop_after(2)], nested=True)["blend"]
    assert summary["finished"] == 2
    assert "nested" in summary["cv"]
    page = Path("storage/demo/report.html").read_text()
    assert "2 trials finished" in page
    assert "has finished 2 trials, which is too few" in page


@pytest.mark.slow
def test_under_a_time_limit_the_nested_searches_end_with_the_outer_one():
    def callback(study, trial):
        if study.study_name == "demo/ridge":
            study.stop()

    gramtune.run(write_study(trials=30, time_limit=1000), callbacks=[callback], nested=True, workers=1)
    assert len(trials(SQLITE, "demo/ridge")) == len(trials(SQLITE, "demo.nested-0/ridge")) == 1


@pytest.mark.slow
def test_running_trials_finish_after_a_stop_and_failed_ones_are_reported_too():
    seen = []
    write_puppet_study(50, flaw=["none", "raise", "die"], seconds=0.02, sampler="random")
    search(lambda _, trial: seen.append(trial), stop_after(8), workers=2)
    stored = trials(SQLITE, "demo/puppet")
    assert len(stored) < 12
    assert sorted(trial.number for trial in seen) == [trial.number for trial in stored if trial.state.is_finished()]
    assert {trial.state.name for trial in seen} == {"COMPLETE", "FAIL"}
    assert "RUNNING" not in {trial.state.name for trial in stored}


@pytest.mark.slow
def test_the_trials_that_a_race_rules_out_are_reported_with_their_size():
    seen = []
    write_study("svm", {"targets": ["kind"]}, race=True, trials=60)
    search(lambda _, trial: seen.append(trial))
    assert sorted(trial.number for trial in seen) == list(range(60))
    assert any(not trial.user_attrs["fold_scores"] for trial in seen)
    assert all(trial.user_attrs["ngrams"] for trial in seen)


@pytest.mark.slow
def test_a_trial_that_is_stored_at_the_timeout_is_reported(monkeypatch):
    def out_of_time(worker_loop):
        if worker_loop._unrecorded:
            patch.undo()
            raise OutOfTime("Stopped by the timeout.")

    seen = []
    write_study()
    with monkeypatch.context() as patch:
        patch.setattr(loop.WorkerLoop, "_record", out_of_time)
        with pytest.raises(OutOfTime):
            search(lambda _, trial: seen.append(trial))
    assert [trial.state.name for trial in seen] == ["COMPLETE"]
