"""Where a search starts, and when it stops by itself or by the clock."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.runtime.errors import InputError
from gramtune.search.queue import loop
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage import catalogue
from gramtune.search.strategy.stopping import second_half_improved
from gramtune.study import time_limit
from gramtune.study.forecast import Forecast, VariantForecast
from gramtune.variants.cross_validation import TrialResult
from gramtune.variants.registry import find_variant
from tests.crew import trials, write_puppet_study
from tests.support import SQLITE, table

pytestmark = pytest.mark.usefixtures("light_runs")
PORTFOLIO = find_variant("svm").portfolio


def run(variants=("svm",), space=(), keys=(), **arguments):
    study = {"name": "demo", "variants": variants, "blend": True, "folds": 2, "space": dict(space)} | dict(keys)
    study["data"] = {"text": "text", "targets": "kind"}
    return gramtune.run(study, train=table(60), workers=1, **arguments)


def test_a_search_starts_with_the_portfolio_inside_its_space_and_goes_on_at_random():
    space = {"char_ngrams": {"low": 1, "high": 4}, "word_ngrams": 1, "C": {"low": 0.001, "high": 100}}
    run(space=space, trials=len(PORTFOLIO) + 2)
    run(space=space, trials=len(PORTFOLIO) + 2, sampler="random", name="plain")
    ours, plain = (trials(SQLITE, f"{name}/svm") for name in ("demo", "plain"))
    expected = [(min(setting["char_ngrams"], 4), setting["C"]) for setting in PORTFOLIO]
    expected = list(dict.fromkeys(expected))
    first = [trial for trial in ours if trial.user_attrs.get("origin") == "portfolio"]
    assert [(trial.params["char_ngrams"], trial.params["C"]) for trial in first][: len(expected)] == expected
    assert [trial.params for trial in ours[-2:]] == [trial.params for trial in plain[-2:]]
    assert len({frozenset(trial.params.items()) for trial in ours}) == len(ours)


@pytest.mark.parametrize(
    ("direction", "gains", "expected"),
    [
        ("maximize", [0.02, 0.03, 0.025], True),
        ("maximize", [0.08, -0.06, 0.03], False),
        ("maximize", [0.0001, 0.0001, 0.0001], False),
        ("minimize", [0.02, 0.03, 0.025], False),
        ("minimize", [-0.02], True),
    ],
)
def test_trials_pay_if_they_gain_more_than_noise(direction, gains, expected):
    scores = [np.full(len(gains), 0.7), 0.7 + np.array(gains), np.ones(len(gains))]
    finished = [TrialResult(slot, {"C": slot}, one.mean(), list(one)) for slot, one in enumerate(scores)]
    assert (
        second_half_improved(SimpleNamespace(finished=finished, study=SimpleNamespace(direction=direction)), 2)
        is expected
    )


@pytest.mark.parametrize(("gain", "expected"), [(0.02, False), (0.05, True)])
def test_only_a_wide_gap_within_the_portfolio_calls_for_more_trials(gain, expected):
    finished = [TrialResult(slot, {"C": slot}, score, [score] * 3) for slot, score in enumerate([0.7, 0.7 + gain])]
    trials = SimpleNamespace(finished=finished, study=SimpleNamespace(direction="maximize"))
    assert second_half_improved(trials, 2, is_portfolio=True) is expected


def test_an_open_budget_doubles_while_trials_pay_and_a_named_one_is_spent(monkeypatch):
    size = len(PORTFOLIO)
    monkeypatch.setattr("gramtune.search.queue.worker.second_half_improved", lambda _, slots, __: slots < 2 * size)
    monkeypatch.setattr("gramtune.report.advice.on_ranges", lambda *_: None)  # That advice would take its place.
    for _ in range(2):
        summary = run()["blend"]
        assert (summary["finished"], summary["budget"]) == (2 * size, 2 * size)
    assert "stopped by itself" in Path("storage/demo/report.html").read_text()
    assert run(trials=2 * size + 1)["blend"]["finished"] == 2 * size + 1
    assert "stopped by itself" not in Path("storage/demo/report.html").read_text()


@pytest.fixture
def clock(monkeypatch):
    """Each fold takes ten seconds, and the model is forecast to take a hundred."""
    state = SimpleNamespace(passed=0)
    add_fold = loop.WorkerLoop._add_fold

    def timed(*arguments):
        state.passed += 10
        add_fold(*arguments)

    fake = SimpleNamespace(monotonic=lambda: time.monotonic() + state.passed, sleep=time.sleep)
    monkeypatch.setattr(loop.WorkerLoop, "_add_fold", timed)
    monkeypatch.setattr(loop, "time", fake)
    monkeypatch.setattr(time_limit, "forecast", lambda *_, **__: Forecast({"svm": VariantForecast(0, 40, 0)}, 100))
    return state


def test_variants_take_turns_until_just_the_models_time_is_left_and_another_run_goes_on(clock):
    first = run(["svm", "nb-svm"], time_limit=400, trials=50)
    assert 240 <= clock.passed <= 300
    assert min(first[name]["finished"] for name in ("svm", "nb-svm")) >= 4
    assert gramtune.load("storage/demo/blend/model.gramtune").predict("a text").shape[0] == 1
    clock.passed = 0
    second = run(["svm", "nb-svm"], keys={"time_limit": 400}, trials=50)
    assert all(first[name]["finished"] < second[name]["finished"] < 50 for name in ("svm", "nb-svm"))


def test_trials_bound_a_search_that_has_time_left(clock):
    summary = run(time_limit=10_000, trials=3, nested=True)["blend"]
    assert summary["finished"] == 3
    assert "nested" in summary["cv"]


def test_a_limit_that_is_too_short_is_refused_before_any_trial_with_one_that_would_do(clock):
    with pytest.raises(InputError, match=r"too short.*--time-limit 1[78]\d or more"):
        run(time_limit=60)
    assert clock.passed == 0


def test_an_estimator_takes_a_time_limit(clock):
    frame = table(60)
    model = gramtune.TextClassifier(time_limit=600, n_jobs=1, variants="svm").fit(frame.text, frame.kind)
    assert 7 <= model.summary_["finished"] <= 10


def test_an_open_budget_completes_its_portfolio_after_a_smaller_run_and_beside_an_enqueued_trial(monkeypatch):
    monkeypatch.setattr("gramtune.search.queue.worker.second_half_improved", lambda *_: False)
    space = {"C": [0.1, 0.25, 1, 3]}
    keys = {"enqueue": [{"C": 1}]}
    run(space=space, keys=keys, trials=2)
    run(space=space, keys=keys)
    assert [trial.params["C"] for trial in trials(SQLITE, "demo/svm")] == [1, 0.25, 3, 0.1, 1]


def test_under_a_limit_each_variant_keeps_to_its_own_budget(clock):
    run(trials=5)
    summaries = run(["svm", "nb-svm"], keys={"trials": 2}, time_limit=10_000)
    assert [summaries[name]["budget"] for name in ("svm", "nb-svm")] == [5, 2]


def test_under_a_limit_a_dead_workers_slot_holds_nobody_up(clock):
    run(trials=1)
    with Options().database() as database:
        dead = TrialQueue(database, *catalogue.all_studies(database), 0)
        dead.writer.worker = "elsewhere"
        dead.allow(2)
        assert dead.claim()
    clock.passed = 0
    assert run(time_limit=300)["blend"]["finished"] > 5
    assert trials(SQLITE, "demo/svm")[1].state.name == "RUNNING"


def test_trials_that_all_fail_at_once_do_not_use_up_the_budget(command):
    command("worker", write_puppet_study(100, flaw="raise"), status=1)
    assert len(trials(SQLITE, "demo/puppet")) == 5
