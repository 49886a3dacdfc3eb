import json
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
from optuna.trial import TrialState
from sklearn.gaussian_process.kernels import Matern

from gramtune.plan.options import Options
from gramtune.search.attempt import Attempt
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.sampling import draw
from gramtune.search.storage import catalogue
from gramtune.search.strategy.fold_model import FoldModel, Hyperparameters, Observations, Points, fit_hyperparameters
from gramtune.search.strategy.planner import Strategy
from gramtune.search.strategy.racing import Race
from gramtune.studyfile.space import Choice, Range
from gramtune.variants.cross_validation import TrialResult
from tests.crew import trials
from tests.support import SMALL_SPACE, slow_on_postgresql, summary, table, write_study

SPACE = {"C": Range(0.01, 10.0, log=True), "order": Range(1, 6), "case": Choice(("a", "b"))}
FOLDS = 5


def simulated_race(score, direction="maximize", size=150):
    """Race a synthetic function of the parameters and the fold. Returns every fold score, and how many were run."""
    params = [draw(SPACE, 0, slot) for slot in range(size)]
    scores = np.array([[score(one, fold) for fold in range(FOLDS)] for one in params])
    study = SimpleNamespace(definition={"folds": FOLDS}, direction=direction)
    stored = SimpleNamespace(space=SPACE, study=study, finished=[], pruned=[])
    race = Race(stored, 10)
    left = list(range(size))
    run = np.zeros(size, int)
    while contenders := race.contenders([params[slot] for slot in left]):
        slot = left.pop(contenders[0])
        attempt = Attempt(slot, params[slot])
        while run[slot] < FOLDS and not race.should_prune(attempt):
            run[slot] += 1
            attempt.fold_scores = scores[slot, : run[slot]].tolist()
        ended = stored.finished if run[slot] == FOLDS else stored.pruned
        ended.append(TrialResult(slot, attempt.params, fmean(attempt.fold_scores or [0]), attempt.fold_scores))
    return scores, run


@pytest.mark.parametrize(("direction", "scale"), [("maximize", 1), ("minimize", -1e-6)])
def test_a_race_keeps_the_best_though_the_first_fold_misleads(direction, scale):
    random = np.random.RandomState(0)

    def score(params, fold):
        favourite = (2, -1, 0, -0.5, -0.5)[fold]
        smooth = -((np.log(params["C"]) - favourite) ** 2) - 0.5 * (params["order"] - 4) ** 2
        return scale * (10 * fold + smooth + random.normal(0, 0.1))

    scores, run = simulated_race(score, direction)
    assert (run[np.argsort(-scores.mean(axis=1) / scale)[:10]] == FOLDS).all()
    assert run.sum() < scores.size / 3


def test_a_race_of_pure_noise_keeps_nearly_all_of_the_best():
    random = np.random.RandomState(0)
    scores, run = simulated_race(lambda *_: random.normal(), size=80)
    assert (run[np.argsort(-scores.mean(axis=1))[:10]] == FOLDS).sum() >= 9


def test_trials_that_all_tie_are_never_pruned():
    assert (simulated_race(lambda _, fold: 0.1 * fold, size=20)[1] == FOLDS).all()


def test_the_model_predicts_as_plain_gaussian_conditioning_does():
    random = np.random.RandomState(0)
    fitted = Hyperparameters(np.array([4.0, 0.25]), 0.8, 0.5, 0.1)
    places = random.rand(7, 2)
    numeric = np.zeros(2, bool)
    trial = np.repeat(np.arange(7), 3)
    fold = np.tile(np.arange(3), 7)
    same_fold = fold[:, None] == fold
    joint = Matern([0.5, 2.0], nu=1.5)(places[trial]) * (0.8 + 0.5 * same_fold) + same_fold + 0.1001 * np.eye(21)
    scores = random.multivariate_normal(np.zeros(21), joint)
    model = FoldModel(Observations(Points(places[:6], numeric), trial[:18], fold[:18], scores[:18]), fitted, 3)
    for known in (20, 19, 18):
        slopes = np.linalg.solve(joint[:known, :known], joint[:known, known:].sum(axis=1))
        variance = joint[known:, known:].sum() - slopes @ joint[:known, known:].sum(axis=1)
        expected = pytest.approx((slopes @ scores[:known], variance**0.5))
        assert model.remainder(Points(places[6:], numeric), scores[18:known]) == expected
    assert tuple(np.ravel(model.totals(Points(places[6:], numeric)))) == expected


def test_the_model_learns_which_parameter_matters():
    random = np.random.RandomState(0)
    places = random.rand(40, 2)
    trial = np.repeat(np.arange(40), 3)
    fold = np.tile(np.arange(3), 40)
    scores = np.sin(6 * places[trial, 0]) + random.normal(0, 0.2, 120)
    fitted = fit_hyperparameters(Observations(Points(places, np.zeros(2, bool)), trial, fold, scores))
    assert fitted.relevances[0] > 20 * fitted.relevances[1]
    assert fitted.shared > 10 * fitted.own
    assert fitted.noise == pytest.approx(0.04, rel=0.3)


@pytest.mark.parametrize(
    ("variant", "name", "tolerance"), [("ridge", "alpha", 0), pytest.param("svm", "C", 0.002, marks=pytest.mark.slow)]
)
@slow_on_postgresql
def test_a_raced_study_finds_the_same_model_and_says_what_it_pruned(storage, command, variant, name, tolerance):
    space = SMALL_SPACE | {name: {"low": 1e-3, "high": 30, "log": True}}
    keys = {"train": table(200), "space": space, "trials": 36, "metric": "rmse" if variant == "ridge" else "log-loss"}
    keys["data"] = {"targets": ["x" if variant == "ridge" else "level"]}
    command("worker", write_study(variant, name="whole", **keys), "--workers", 1)
    assert " pruned" in command("run", write_study(variant, race=True, **keys), "--workers", 1).out
    whole, raced = (trials(storage, f"{study}/{variant}") for study in ("whole", "demo"))
    for full, trial in zip(whole, raced, strict=True):
        scores = trial.user_attrs["fold_scores"]
        assert trial.params == full.params
        assert scores == pytest.approx(full.user_attrs["fold_scores"][: len(scores)], abs=tolerance, rel=0)
        assert trial.state == (TrialState.COMPLETE if len(scores) == 3 else TrialState.PRUNED)
        assert list(trial.intermediate_values) == list(range(len(scores)))

    written = summary(variant)
    best = sorted(trial.value for trial in whole)[:3]
    assert [member["score"] for member in written["members"]] == pytest.approx(best, abs=tolerance, rel=0)
    assert written["pruned"] == 36 - written["finished"] > 10
    assert json.loads(command("best", "study.toml", "--json").out)["studies"][0]["pruned"] == written["pruned"]
    assert command("list").out.split()[5] == "pruned"
    page = Path("storage/demo/report.html").read_text()
    assert f"{written['pruned']} were stopped early" in page
    assert "Best score so far" in page
    assert "Importance of each" not in page


def test_an_unfinished_race_is_not_taken_for_a_random_sample(command):
    command("worker", write_study("svm", {"targets": ["kind"]}, race=True, trials=200), "--workers", 1, "--trials", 1)
    with Options().database() as database:
        (study,) = catalogue.all_studies(database)
        queue = TrialQueue(database, study, 200, Strategy(top_trials=3))
        for _ in range(24):
            attempt = queue.claim()[0]
            attempt.fold_scores = [attempt.params["C"] + 0.1 * np.sin(attempt.slot * fold) for fold in range(3)]
            queue.record([attempt])
        database.write(lambda _: database.storage.set_study_user_attr(study.id, "budget", 200))
        assert not queue.trials.pruned
        assert max(queue.trials.ended) > 50
    command("ensemble", "study.toml")
    page = Path("storage/demo/report.html").read_text()
    assert "to stop weak trials early" in page
    assert "Importance of each" not in page
