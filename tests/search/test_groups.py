"""Trials that differ only in `C` are claimed and scored together."""

import os
import signal
from pathlib import Path

import pytest

from gramtune.plan.options import Options
from gramtune.search.queue import groups
from gramtune.search.queue.groups import Grouping
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage import catalogue
from gramtune.variants.evaluator import FoldScore
from gramtune.variants.svm import SvmEvaluator
from tests.crew import outcomes, trials
from tests.support import SQLITE, evaluator_of, job_of, table, write_study

THREE_SETTINGS = {"char_ngrams": [2, 3, 4], "word_ngrams": 1, "lowercase": "words"}


def write(trials=24, **keys):
    return write_study("svm", trials=trials, sampler="random", space=THREE_SETTINGS, **keys)


@pytest.fixture
def paths(monkeypatch):
    """Reads which paths the forked processes have solved, each as its character order, its fold and its size."""
    log = Path("paths.log").resolve()
    log.touch()
    path_scores = SvmEvaluator.path_scores

    def logged(evaluator, target, trials, fold):
        with log.open("a") as file:
            print(trials[0]["char_ngrams"], fold, len(trials), file=file)
        return path_scores(evaluator, target, trials, fold)

    monkeypatch.setattr(SvmEvaluator, "path_scores", logged)
    return lambda: [tuple(map(int, line.split())) for line in log.read_text().splitlines()]


def test_workers_claim_whole_groups_also_after_they_were_handed_back(monkeypatch):
    monkeypatch.setattr(groups, "LARGEST_GROUP", 9)
    search = job_of("svm", table(), space=THREE_SETTINGS)
    with Options().database() as database:
        (studies,) = catalogue.register(database, [search], [40], True, "")
        first, second = (TrialQueue(database, *studies.values(), 40) for _ in range(2))
        first.writer.worker = "another machine"

        def claim(queue, **limits):
            attempts = queue.claim(1, Grouping(evaluator_of(search), queue.planner.planned, 40).group_of, **limits)
            assert len({attempt.params["char_ngrams"] for attempt in attempts}) <= 1
            return [attempt.slot for attempt in attempts]

        lowest = claim(first)
        assert (lowest[0], len(lowest)) == (0, 9)
        claimed = claim(second)
        first.hand_back()
        second.heartbeat([])
        assert claim(second) == lowest
        few = claim(second, largest_group=2)
        assert len(few) == 2
        while slots := claim(second):
            claimed += slots
    assert sorted(lowest + few + claimed) == list(range(40))


def test_each_path_is_solved_once_and_the_scores_do_not_depend_on_the_processes(command, paths):
    command("worker", write(), "--workers", 2)
    assert sorted(path[:2] for path in paths()) == [(order, fold) for order in (2, 3, 4) for fold in range(3)]
    command("worker", "study.toml", "--workers", 1, "--name", "alone")
    assert outcomes(SQLITE, "alone/svm") == outcomes(SQLITE, "demo/svm")
    assert [state for _, state, *_ in outcomes(SQLITE, "demo/svm")] == ["COMPLETE"] * 24


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"race": True}, {"sampler": "tpe"}, {"trials": 17}])
def test_trials_that_wait_for_scores_or_are_too_few_are_not_grouped(command, paths, keys):
    command("worker", write_study("svm", space=THREE_SETTINGS, **{"trials": 18} | keys), "--workers", 1)
    assert paths() == []


@pytest.mark.slow
def test_a_group_whose_process_dies_runs_again_whole(command, paths, monkeypatch):
    command("worker", write(), "--workers", 1, "--name", "undisturbed")
    path_fold_scores = SvmEvaluator.path_fold_scores

    def dying_once(evaluator, target, trials, fold):
        if fold == 1 and not Path("died").exists():
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return path_fold_scores(evaluator, target, trials, fold)

    monkeypatch.setattr(SvmEvaluator, "path_fold_scores", dying_once)
    command("worker", "study.toml", "--workers", 2)
    assert outcomes(SQLITE, "demo/svm") == outcomes(SQLITE, "undisturbed/svm")
    assert {size for *_, size in paths()[9:]} == {size for *_, size in paths()[:9]}
    assert {trial.user_attrs.get("crashes", 0) for trial in trials(SQLITE, "demo/svm")} == {0, 1}


@pytest.mark.slow
def test_a_group_that_keeps_dying_finishes_one_by_one(command, monkeypatch):
    path_fold_scores = SvmEvaluator.path_fold_scores

    def dying_in_groups(evaluator, target, trials, fold):
        if len(trials) > 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return path_fold_scores(evaluator, target, trials, fold)

    monkeypatch.setattr(SvmEvaluator, "path_fold_scores", dying_in_groups)
    command("worker", write(18), "--workers", 1)
    assert [state for _, state, *_ in outcomes(SQLITE, "demo/svm")] == ["COMPLETE"] * 18


@pytest.mark.slow
@pytest.mark.parametrize("raises", [True, False])
def test_a_failing_trial_fails_no_other_of_its_group(command, monkeypatch, raises):
    def fold_score(evaluator, target, params, fold):
        if params["C"] > 1.5 and raises:
            raise RuntimeError("the scorer broke")
        return FoldScore(float("nan") if params["C"] > 1.5 else params["C"], True)

    def path_fold_scores(evaluator, target, trials, fold):
        return [fold_score(evaluator, target, params, fold) for params in trials]

    monkeypatch.setattr(SvmEvaluator, "fold_score", fold_score)
    monkeypatch.setattr(SvmEvaluator, "path_fold_scores", path_fold_scores)
    command("worker", write(18), "--workers", 1)
    states = {(params["C"] > 1.5, state) for _, state, params, _ in outcomes(SQLITE, "demo/svm")}
    assert states == {(True, "FAIL"), (False, "COMPLETE")}


@pytest.mark.slow
def test_before_a_deadline_the_first_trials_run_alone_to_be_timed(command, paths):
    command("worker", write(), "--workers", 1, "--timeout", 600)
    sizes = [size for _, fold, size in paths() if fold == 0]
    assert sizes[:2] == [1, 1]
    assert (len(sizes), sum(sizes)) == (5, 24)
