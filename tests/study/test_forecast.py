"""The forecast beside what a run then takes, on a clock that only the fits of a test variant advance."""

from types import SimpleNamespace

import pytest

from gramtune import processes
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study import probe
from gramtune.study.forecast import forecast, measure
from gramtune.study.results import plan_stored_trials
from gramtune.study.run import ensemble, work
from gramtune.variants.registry import BUILT_IN
from gramtune.variants.svm import SvmEvaluator
from tests.crew import Puppet, register_puppet, write_puppet_study
from tests.support import plan_of, table

pytestmark = pytest.mark.usefixtures("light_runs")


@pytest.fixture
def clock(monkeypatch, own_variants):
    """Each fit of a puppet takes `fixed` seconds, and `per_text` more for each text. `sizes` lists those texts."""
    register_puppet()
    state = SimpleNamespace(now=0, fixed=0, per_text=10, sizes=[])
    fit = Puppet.fit

    def timed_fit(self, texts, targets):
        state.now += state.fixed + state.per_text * len(texts)
        state.sizes.append(len(texts))
        return fit(self, texts, targets)

    monkeypatch.setattr(Puppet, "fit", timed_fit)
    monkeypatch.setattr(probe, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(processes, "can_start_workers", lambda: False)  # The clock is in this process.
    return state


def settings_for(trials, rows=90, **keys):
    return load_settings(write_puppet_study(trials, **keys), Options(workers=1, frames={"train": table(rows)}))


def forecast_of(settings):
    searches = make_plan(settings).searches
    return forecast(settings, searches, measure(settings, searches))


@pytest.mark.parametrize(("fixed", "per_text"), [(0, 10), (5000, 0), (5000, 10)])
def test_small_samples_tell_how_long_the_search_of_all_rows_takes(clock, fixed, per_text):
    clock.fixed = fixed
    clock.per_text = per_text
    settings = settings_for(4, rows=1000)
    expected = forecast_of(settings).searches["puppet"].search
    largest_sample = max(clock.sizes)

    clock.now = 0
    work(settings)
    assert expected == pytest.approx(clock.now, rel=0.03)
    assert largest_sample < max(clock.sizes) / 2


@pytest.mark.parametrize("size", [1, 6])
def test_the_forecast_of_an_ensemble_is_near_what_its_fits_take(clock, size):
    settings = settings_for(6, ensemble=size)
    expected = forecast_of(settings).after_search
    work(settings)
    clock.now = 0
    ensemble(plan_stored_trials(settings_for(6, ensemble=size)))
    assert clock.now <= expected <= 1.4 * clock.now


def test_a_race_shortens_the_search_and_a_blend_takes_the_ensembles_place(clock):
    plain = forecast_of(settings_for(300))
    raced = forecast_of(settings_for(300, race=True))
    blended = forecast_of(settings_for(300, blend=True))
    assert raced.searches["puppet"].search < plain.searches["puppet"].search / 3
    assert plain.blend == blended.searches["puppet"].ensemble == 0
    assert min(blended.blend, plain.searches["puppet"].ensemble) > 900  # at least one fit on all rows


@pytest.mark.parametrize(("race", "expected"), [(False, {25}), (True, set())])
def test_a_long_svm_search_is_timed_in_groups_unless_it_is_raced(monkeypatch, race, expected):
    sizes = set()

    def path_fold_scores(evaluator, target, trials, fold):
        sizes.add(len(trials))
        return trials

    monkeypatch.setattr(SvmEvaluator, "path_fold_scores", path_fold_scores)
    plan = plan_of("svm", table(), trials=200, race=race)  # The space has 8 settings of the features.
    assert measure(plan.settings, plan.searches)["svm"].fold > 0
    assert sizes == expected


def test_check_leaves_failing_trials_for_the_search_to_report(clock, command):
    assert "should take about" in command("check", write_puppet_study(100, flaw="raise")).out


@pytest.mark.parametrize("variant", ["ridge", "svm", "naive-bayes", "word-logistic", "dense-ridge"])
def test_every_family_can_be_timed(variant):
    data = {"features": ["level"]} if BUILT_IN[variant].dense_inputs else {}
    plan = plan_of(variant, table(), data)
    timing = measure(plan.settings, plan.searches)[variant]
    assert min(timing.cold_fold, timing.fold) > 0
