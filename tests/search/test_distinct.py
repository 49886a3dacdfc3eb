"""The default sampler tries no setting twice."""

from itertools import product
from pathlib import Path

import optuna
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.report.data import ReportData
from gramtune.report.search_advice import on_budget
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage import catalogue
from gramtune.search.strategy.planner import Strategy
from gramtune.studyfile import defaults
from tests.crew import Puppet, trials
from tests.support import FEATURES, SQLITE, job_of, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
ALPHAS = [0.01, 0.1, 1, 3, 10, 100]
SIX_SETTINGS = FEATURES | {"alpha": ALPHAS}


def alphas(name="demo"):
    return [trial.params["alpha"] for trial in trials(SQLITE, f"{name}/ridge")]


def test_a_search_ends_when_its_space_is_used_up(command):
    printed = command("run", write_study(space=SIX_SETTINGS, trials=20)).out
    assert sorted(alphas()) == ALPHAS
    assert (summary()["finished"], summary()["budget"]) == (6, 6)
    (search,) = ReportData.load(Path("storage/demo/ridge")).searches
    assert on_budget(search).evidence == "Every setting of ridge has been tried, in 6 trials."
    assert "--trials" not in printed
    assert "budget" not in command("worker", "study.toml").err
    assert len(alphas()) == 6


def test_workers_that_take_turns_get_the_trials_of_a_single_worker():
    space = FEATURES | {"char_ngrams": {"low": 1, "high": 5}, "alpha": ALPHAS}
    strategy = Strategy("portfolio", avoids_repeats=True)
    claimed = {}
    with Options().database() as database:
        for name, workers in (("one", 1), ("three", 3)):
            search = job_of("ridge", table(), space=space, name=name)
            (studies,) = catalogue.register(database, [search], [40], True, "")
            queues = [TrialQueue(database, *studies.values(), 40, strategy) for _ in range(workers)]
            attempts = [attempt for turn in range(9) for attempt in queues[turn % workers].claim(4)]
            claimed[name] = [(attempt.params["char_ngrams"], attempt.params["alpha"]) for attempt in attempts]
    assert claimed["one"] == claimed["three"]
    assert sorted(claimed["one"]) == list(product(range(1, 6), ALPHAS))


@pytest.mark.slow
def test_an_enqueued_setting_is_not_drawn_again_and_resuming_changes_nothing(command):
    write_study(space=SIX_SETTINGS, trials=9, enqueue=[{"alpha": 1}, {"alpha": 100}])
    command("worker", "study.toml")
    for budget in (3, 9):
        command("worker", "study.toml", "--name", "resumed", "--trials", budget)
    assert sorted(alphas()) == ALPHAS
    assert alphas() == alphas("resumed")


@pytest.mark.slow
def test_a_study_that_starts_from_another_tries_only_what_is_new(command):
    command("worker", write_study(space=FEATURES | {"alpha": ALPHAS[:4]}, trials=9))
    write_study(space=SIX_SETTINGS, trials=9)
    for name, old in (("wider", "demo"), ("same", "wider")):
        command("run", "study.toml", "--name", name, "--from", old)
        stored = optuna.load_study(study_name=f"{name}/ridge", storage=SQLITE).trials
        assert sorted(trial.params["alpha"] for trial in stored) == ALPHAS


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"race": True}, {"time_limit": 1000}])
def test_a_race_or_a_time_limit_also_ends_with_the_space(command, keys):
    command("run", write_study(space=SIX_SETTINGS | {"char_ngrams": [1, 2, 3, 4]}, trials=50, **keys), "--nested")
    stored = trials(SQLITE, "demo/ridge")
    assert len({frozenset(trial.params.items()) for trial in stored}) == len(stored) == 24
    assert "nested" in summary()["cv"]


@pytest.mark.slow
@pytest.mark.parametrize(("step", "expected"), [(0.1, 9), (None, 12)])
def test_a_conditional_space_has_only_the_settings_of_its_branches(command, step, expected):
    def define(trial):
        if trial.suggest_categorical("family", ["plain", "stepped"]) == "plain":
            return Puppet(trial.suggest_categorical("knob", [0.15, 0.25]))
        return Puppet(trial.suggest_float("other", 0.1, 0.7, step=step))

    gramtune.register_variant("branching", define)
    command("worker", write_study(data={"targets": ["x"]}, variants=["branching"], space={}, trials=12))
    stored = trials(SQLITE, "demo/branching")
    knobs = {round(trial.params.get("knob") or trial.params["other"], 9) for trial in stored}
    assert len(knobs) == len(stored) == expected


@pytest.mark.slow
def test_random_search_and_older_studies_keep_their_independent_draws(command, monkeypatch):
    command("worker", write_study(space=SIX_SETTINGS, trials=12, sampler="random"))
    write_study(space=SIX_SETTINGS, trials=12)
    with monkeypatch.context() as earlier:
        earlier.setitem(defaults.SWITCHES, "avoids_repeated_trials", False)
        command("worker", "study.toml", "--name", "old", "--trials", 1)
    command("worker", "study.toml", "--name", "old", "--trials", 12)
    assert len(alphas()) == len(alphas("old")) == 12
    assert alphas()[4:] == alphas("old")[4:]
