"""The forecast's arithmetic. Its accuracy is measured in `benchmarks/`, so here the clock is a stand-in."""

from types import SimpleNamespace

import pytest

from gramtune.study import forecast as forecasting
from gramtune.study import probe
from gramtune.study.options import Options
from gramtune.study.study import Study
from tests.crew import Puppet, register_puppet, write_puppet_study
from tests.support import write_study


@pytest.fixture
def clock(monkeypatch, own_variants):
    """It advances by `step` with each fit of a puppet."""
    register_puppet()
    state, fit = SimpleNamespace(now=0, step=1), Puppet.fit

    def timed_fit(self, texts, targets):
        state.now += state.step
        return fit(self, texts, targets)

    monkeypatch.setattr(Puppet, "fit", timed_fit)
    monkeypatch.setattr(probe, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(forecasting, "python_slowness", lambda: 1)
    return state


def forecast(study):
    return forecasting.forecast(Study.open(study, Options(workers=1)))


@pytest.mark.parametrize("step", [0.25, 5])
def test_the_probe_finds_what_a_users_own_variant_costs(clock, step):
    clock.step = step
    assert forecast(write_puppet_study(100)).jobs["puppet"].search == pytest.approx(100 * 3 * step, rel=0.02)


def test_the_ensemble_the_blend_and_a_race_count(clock):
    plain, larger, blended, raced = (
        forecast(write_puppet_study(300, **keys)) for keys in ({}, {"ensemble": 13}, {"blend": True}, {"race": True})
    )
    assert larger.total - plain.total == pytest.approx(10)
    assert plain.blend == 0 < blended.blend < blended.total - plain.total
    assert raced.jobs["puppet"].search < plain.jobs["puppet"].search / 3


def test_a_variant_whose_trials_fail_still_gets_a_forecast(clock):
    assert forecast(write_puppet_study(flaw="raise")).total > 0


@pytest.mark.parametrize("variant", ["ridge", "svm", "word-logistic"])
def test_the_probe_runs_each_family_on_a_sample(variant, monkeypatch):
    monkeypatch.setattr(probe, "_FEWEST_DOCUMENTS", 40)
    monkeypatch.setattr(probe, "_AIMED_SECONDS", 0)
    experiment = Study.open(write_study(variant), Options())
    assert probe.trial_slowness(experiment.search(experiment.variants[0])) > 0
