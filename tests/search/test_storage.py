"""The contract of a stored study, on every database."""

import json
from pathlib import Path

import optuna
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.search.attempt import Attempt
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.sampling import slot_seed
from gramtune.search.storage import catalogue
from tests.crew import counts, outcomes, trials, write_puppet_study
from tests.support import job_of, slow_on_postgresql, table, write_study


@pytest.mark.parametrize(("variant", "tolerance"), [("ridge", 0), ("svm", 0.002), ("word-logistic", 0)])
@slow_on_postgresql
def test_the_search_scores_as_the_plain_objective_does(storage, command, variant, tolerance):
    command("worker", write_study(variant, seed=7, sampler="random"), "--workers", 1)
    objective = gramtune.objective("study.toml")
    stored = trials(storage, f"demo/{variant}")
    assert len(stored) == 4
    for slot, trial in enumerate(stored):
        sampler = optuna.samplers.RandomSampler(seed=slot_seed(7, slot))
        study = optuna.create_study(direction=objective.direction, sampler=sampler)
        study.optimize(objective, n_trials=1)
        assert (trial.params, trial.distributions) == (study.best_params, study.best_trial.distributions)
        assert trial.value == pytest.approx(study.best_value, abs=tolerance, rel=0)
        assert trial.user_attrs["fold_scores"] == pytest.approx(study.best_trial.user_attrs["fold_scores"])


def test_the_budget_is_a_total(storage, command):
    write_study()
    for asked, expected in ((3, 3), (3, 3), (6, 6), (2, 6)):
        command("worker", "study.toml", "--trials", asked)
        assert [slot for slot, *_ in outcomes(storage, "demo/ridge")] == list(range(expected))
    command("worker", "study.toml", "--trials", 6, "--name", "at-once")
    assert outcomes(storage, "at-once/ridge") == outcomes(storage, "demo/ridge")


def test_a_changed_study_is_refused_and_left_as_it_was(storage, command):
    command("worker", write_study())
    before = outcomes(storage, "demo/ridge")
    changes = {
        "`seed` was 0 and is now 1": {"seed": 1},
        "`folds` was 3": {"folds": 4},
        "`metric` was rmse": {"metric": "spearman"},
        "`space.char_ngrams` was 2..3": {"space": {}},
        "the texts differ": {"train": table().assign(text=lambda frame: frame.text + "!")},
        "the targets' values differ": {"train": table().assign(x=lambda frame: frame.x + 1)},
        "`standardize` was": {"data": {"standardize": True}},
    }
    for cause, keys in changes.items():
        message = command("run", write_study(**keys), "--trials", 9, status=2).err
        assert cause in message
        assert "--name" in message
    assert outcomes(storage, "demo/ridge") == before
    assert command("list").out.split()[-5:] == ["demo/ridge", "4", "4", "0", "0"]

    Path("moved").mkdir()
    command("worker", write_study(folder=Path("moved"), test=False, ensemble=1, data={"audit": ["kind"]}))
    assert outcomes(storage, "demo/ridge") == before


def test_best_list_and_delete(storage, command):
    command("worker", write_study("ridge-factored", metric="rmse"))
    command("worker", "study.toml", "--name", "demo2", "--variant", "ridge")
    Path("train.csv").unlink()
    first, second = json.loads(command("best", "study.toml", "--top", 2, "--json").out)["studies"]
    assert (first["study"], second["study"]) == ("demo/ridge-factored/x", "demo/ridge-factored/y")
    lowest = sorted(trial.value for trial in trials(storage, first["study"]))[:2]
    assert [row["score"] for row in first["best"]] == lowest

    assert "Did you mean 'demo'?" in command("delete", "dema", status=2).err
    command("delete", "demo", "--yes")
    assert [line.split()[0] for line in command("list").out.splitlines()[1:]] == ["demo2/ridge"]


@pytest.mark.parametrize(
    ("flaw", "reason"), [("raise", "the puppet broke"), ("nan", "is nan"), ("die", "was lost 4 times")]
)
@slow_on_postgresql
def test_a_bad_trial_fails_once_with_its_reason(storage, command, flaw, reason):
    command("worker", write_puppet_study(6, ["none", flaw]))
    stored = trials(storage, "demo/puppet")
    assert [trial.user_attrs["slot"] for trial in stored] == list(range(6))
    assert {trial.params["flaw"]: trial.state.name for trial in stored} == {"none": "COMPLETE", flaw: "FAIL"}
    assert all(reason in trial.user_attrs["failure"] for trial in stored if trial.params["flaw"] == flaw)


def test_a_study_whose_first_trials_all_fail_stops(storage, command):
    assert "the puppet broke" in command("run", write_puppet_study(500, "raise"), status=1).err
    assert 5 <= counts(storage)["failed"] < 10


def test_a_timeout_says_how_to_go_on(storage, command):
    message = command("run", write_puppet_study(500, seconds=0.1), "--timeout", 1, status=3).err
    assert "run study.toml" in message
    assert "s3cret" not in message
    assert counts(storage)["running"] == 0


def test_the_first_result_of_a_slot_stands(storage):
    with Options().database() as database:
        ((study,),) = (
            studies.values() for studies in catalogue.register(database, [job_of("ridge", table())], [1], True, "")
        )
        late = TrialQueue(database, study, 1)
        prompt = TrialQueue(database, study, 1)
        prompt.writer.worker = "elsewhere"
        held = late.claim()[0]
        assert not prompt.claim()
        late.crashed(0)
        taken = prompt.claim()[0]
        late.record([Attempt(0, held.params, failure="a failure of a slot that it no longer holds")])
        taken.fold_scores = [0.25]
        held.fold_scores = [0.75]
        prompt.record([taken])
        late.record([held])
    assert outcomes(storage, "demo/ridge")[0][1::2] == ("COMPLETE", 0.25)
    assert late.done


def test_an_interrupted_transaction_writes_nothing(storage):
    with Options().database() as database:

        def work(_):
            optuna.create_study(storage=database.storage, study_name="half").set_user_attr("a", 1)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            database.write(work)
        assert catalogue.all_studies(database) == []


def test_odd_characters_in_the_path_and_name(command):
    command("worker", write_study(name="it's 100% {ä}"), "--out", "a {b} %41?#")
    assert "it's 100% {ä}/ridge" in command("list", "--out", "a {b} %41?#").out
    assert sorted(path.name for path in Path().iterdir()) == ["a {b} %41?#", "study.toml", "test.csv", "train.csv"]


def test_workers_claim_batches_that_never_overlap_and_record_them_whole(storage):
    with Options().database() as database:
        (studies,) = catalogue.register(database, [job_of("ridge", table())], [7], True, "")
        queues = [TrialQueue(database, *studies.values(), 7) for _ in range(2)]
        batches = [queue.claim(3) for queue in (*queues, *queues)]
        assert [[attempt.slot for attempt in batch] for batch in batches] == [[0, 1, 2], [3, 4, 5], [6], []]
        for queue, batch in zip((*queues, queues[0]), batches, strict=False):
            for attempt in batch:
                attempt.fold_scores = [attempt.slot / 8] * 3
            queue.record(batch)
    assert [(slot, value) for slot, _, _, value in outcomes(storage, "demo/ridge")] == [(at, at / 8) for at in range(7)]
    assert queues[0].done
