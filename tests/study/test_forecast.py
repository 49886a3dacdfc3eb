"""The forecast's arithmetic. Its accuracy is measured in `benchmarks/`, so here the clock is a stand-in."""

from types import SimpleNamespace

import pytest

from gramtune.plan.options import Options
from gramtune.study import forecast as forecasting
from gramtune.study import probe
from gramtune.study.study import Study
from gramtune.variants.evaluator import TrialEvaluator
from tests.crew import Puppet, register_puppet, write_puppet_study
from tests.support import table, write_study


@pytest.fixture
def clock(monkeypatch, own_variants):
    """It advances by `step` with each fit of a puppet."""
    register_puppet()
    state = SimpleNamespace(now=0, step=1)
    fit = Puppet.fit

    def timed_fit(self, texts, targets):
        state.now += state.step
        return fit(self, texts, targets)

    monkeypatch.setattr(Puppet, "fit", timed_fit)
    monkeypatch.setattr(probe, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(forecasting, "python_slowness", lambda: 1)
    return state


def forecast(study, **options):
    return forecasting.forecast(Study.open(study, Options(workers=1, **options)))


@pytest.mark.parametrize("step", [0.25, 5])
def test_the_probe_finds_what_a_users_own_variant_costs(clock, step):
    clock.step = step
    assert forecast(write_puppet_study(100)).searches["puppet"].search == pytest.approx(100 * 3 * step, rel=0.02)


def test_the_ensemble_the_blend_and_a_race_count(clock):
    plain, larger, blended, raced = (
        forecast(write_puppet_study(300, **keys)) for keys in ({}, {"ensemble": 13}, {"blend": True}, {"race": True})
    )
    assert larger.total - plain.total == pytest.approx(10)
    assert plain.blend == blended.searches["puppet"].ensemble == 0
    assert blended.total - blended.blend == pytest.approx(plain.total - plain.searches["puppet"].ensemble)
    named = forecast(write_puppet_study(300, blend=True), variants=["puppet"])
    assert (named.searches, named.blend) == (plain.searches, blended.blend)
    # Three candidates and the choice of n-grams are fitted in each fold, and half of the candidates once more.
    clock.step = 2
    assert forecast(write_puppet_study(300, blend=True)).blend - blended.blend == pytest.approx(4 * 3 * 0.65 + 3)
    assert raced.searches["puppet"].search < plain.searches["puppet"].search / 3


def test_a_variant_whose_trials_fail_is_forecast_at_the_usual_speed_of_this_machine(clock, monkeypatch):
    failing = forecast(write_puppet_study(100, flaw="raise"))
    clock.step = 0.5e-6 * table().text.str.len().sum()  # half of what the cost model gives a fit
    assert failing.searches["puppet"] == pytest.approx(forecast(write_puppet_study(100)).searches["puppet"])
    monkeypatch.setattr(forecasting, "python_slowness", lambda: 3)
    assert forecast(write_puppet_study(100, flaw="raise")).total == pytest.approx(3 * failing.total)


@pytest.mark.parametrize("variant", ["ridge", "svm", "word-logistic"])
def test_the_probe_sets_each_familys_trials_on_a_sample_against_its_cost_model(variant, clock, monkeypatch):
    scored = []
    fold_score = TrialEvaluator.fold_score

    def timed_score(self, *arguments):
        clock.now += 0.01
        scored.append(self.cv)
        return fold_score(self, *arguments)

    monkeypatch.setattr(TrialEvaluator, "fold_score", timed_score)
    monkeypatch.setattr(probe, "_FEWEST_DOCUMENTS", 40)
    monkeypatch.setattr(probe, "_AIMED_SECONDS", 0)
    study = Study.open(write_study(variant), Options())
    search = study.search(study.variants[0])
    slowness = probe.trial_slowness(search)

    assert all(0.7 * 40 <= len(sample.corpus) <= 40 for sample in scored)
    cost = probe.rough_cost(search.variant, scored[-1])
    trials = 8
    folds = 3
    assert slowness * (cost.preparation_seconds + trials * cost.trial_seconds) == pytest.approx(trials * folds * 0.01)
