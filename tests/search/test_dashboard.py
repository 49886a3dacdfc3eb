import json
import re
import sqlite3
from contextlib import closing
from email.utils import formatdate
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import optuna
import pytest
from playwright.sync_api import expect

import gramtune
from tests.crew import counts, trials, write_puppet_study
from tests.support import SQLITE, summary, wait_for, write_study


def dashboard(crew, *flags):
    process = crew.start("dashboard", "--port", 0, *flags)
    return wait_for(lambda: re.search(r"http://127.0.0.1:\d+/", crew.log(process)))[0]


def fetch(address, method="GET", **headers):
    request = Request(address, b"{}" if method != "GET" else None, {"Content-Type": "application/json"} | headers)
    request.method = method
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.loads(response.read() or "null")


@pytest.mark.slow
def test_trials_grow_in_the_browser(storage, crew, page, command):
    address = dashboard(crew)
    command("worker", write_puppet_study(2))
    Path("hold").touch()
    worker = crew.worker("--trials", 5)
    wait_for(lambda: counts(storage)["running"])

    page.goto(address)
    page.get_by_text("demo/puppet").click()
    history = page.context.browser.new_page()
    history.goto(page.url)
    points = history.locator(".scatterlayer").first.locator(".point")
    expect(points).to_have_count(2, timeout=60_000)
    page.goto(page.url + "/trials")
    page.get_by_text("3 Trials").wait_for()
    page.get_by_text("Running").first.wait_for()
    page.goto(page.url + "?numbers=2")
    page.get_by_text(f":{worker.pid}").wait_for()
    Path("hold").unlink()
    page.get_by_text("5 Trials").wait_for(timeout=60_000)  # The page must refresh by itself.
    expect(points).to_have_count(5, timeout=60_000)
    crew.finish(worker)
    assert counts(storage) == {"finished": 5, "running": 0, "failed": 0}


@pytest.mark.slow
def test_a_pruned_trial_shows_its_fold_scores(crew, page):
    gramtune.run(write_study(trials=8), pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    pruned = next(trial for trial in trials(SQLITE, "demo/ridge") if trial.state.name == "PRUNED")
    page.goto(f"{dashboard(crew)}dashboard/studies/1/trials?numbers={pruned.number}")
    page.get_by_text("Pruned").first.wait_for()
    page.get_by_text("fold_scores").wait_for()
    assert str(pruned.user_attrs["fold_scores"]) in page.inner_text("body")


@pytest.mark.slow
def test_it_describes_studies_and_changes_them_only_if_allowed(crew, command):
    command("worker", write_study())
    address = dashboard(crew)
    detail = fetch(address + "api/studies/1")
    assert detail["objective_names"] == ["rmse"]
    assert all(fact in detail["note"]["body"] for fact in ("80 documents", "ridge", "2..3"))
    for refused in ({"method": "DELETE"}, {"Host": "rebound.example"}):
        with pytest.raises(HTTPError, match="403"):
            fetch(address + "api/studies/1", **refused)
    assert "demo/ridge" in command("list").out

    editable = dashboard(crew, "--allow-edits")
    fetch(editable + "api/studies/1", "DELETE")
    assert not command("list").out
    command("worker", "study.toml", "--trials", 2, "--seed", 5)  # SQLite gives it the same ids again.
    assert len(fetch(address + "api/studies/1")["trials"]) == 2


@pytest.mark.slow
def test_the_page_says_that_it_is_read_only(crew, page, command):
    command("worker", write_study())
    page.goto(address := dashboard(crew))
    page.get_by_label("delete study").click()
    page.get_by_role("button", name="Yes").click()
    page.get_by_text("Failed to delete").wait_for()
    expect(page.get_by_text(re.compile("read-only.*--allow-edits"))).to_be_in_viewport(ratio=1)
    banner = page.get_by_role("note").bounding_box()
    tops = page.locator("a, button").evaluate_all("all => all.map(one => one.getBoundingClientRect().top)")
    assert min(tops) >= banner["y"] + banner["height"]
    assert "read-only" in page.request.get(address, headers={"If-Modified-Since": formatdate(usegmt=True)}).text()

    page.goto(dashboard(crew, "--allow-edits"))
    page.get_by_text("demo/ridge").wait_for()
    assert "read-only" not in page.inner_text("body")


@pytest.mark.slow
def test_a_study_with_every_parameter_fixed_has_no_importances(crew, page, command):
    command("worker", write_study(space={"char_ngrams": 3, "word_ngrams": 1, "lowercase": "none", "alpha": 0.25}))
    command("worker", write_study(name="searched"))
    address = dashboard(crew)
    with page.expect_response("**/param_importances") as asked:
        page.goto(f"{address}dashboard/studies/1")
    assert (asked.value.status, asked.value.json()) == (200, {"param_importances": [[]]})
    page.get_by_role("heading", name="Hyperparameter Importance").wait_for()
    (importances,) = fetch(address + "api/studies/2/param_importances")["param_importances"]
    assert "alpha" in [row["name"] for row in importances]
    with pytest.raises(HTTPError, match="404"):
        fetch(address + "api/studies/3/param_importances")


def test_the_final_models_trials_are_marked_and_a_users_notes_stay(storage, command):
    from optuna_dashboard import get_note, save_note

    def marked():
        study = optuna.load_study(study_name="demo/ridge", storage=storage)
        asked = [optuna.trial.Trial(study, trial._trial_id) for trial in study.trials]
        members = [trial for trial in asked if "**In the final model** (`ridge`)" in get_note(trial)]
        slots = sorted(member["slot"] for member in summary()["members"])
        assert sorted(trial.user_attrs["slot"] for trial in members) == sorted(study.user_attrs["final_model"]["slots"])
        assert sorted(study.user_attrs["final_model"]["slots"]) == slots
        assert sorted(map(int, re.findall(r"trial (\d+) ", get_note(study)))) == [trial.number for trial in members]
        assert "80 documents" in get_note(study)
        return members

    command("run", write_study(), "--workers", 1)
    before = marked()
    for trial in before:
        save_note(trial, get_note(trial) + "\n\n" + "mine " * 500)
    command("ensemble", write_study(ensemble=1))
    assert (len(before), len(marked())) == (3, 1)
    assert all(get_note(trial).count("mine") == 500 for trial in before)


@pytest.mark.slow
def test_a_busy_database_costs_only_the_marks(command, light_runs, monkeypatch):
    monkeypatch.setattr("gramtune.search.storage.notes._PATIENCE", -1)
    command("worker", write_study())
    with closing(sqlite3.connect("storage/studies.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "does not mark" in command("ensemble", "study.toml").err
    assert len(summary()["members"]) == 3
    command("report", "study.toml")
    assert len(optuna.load_study(study_name="demo/ridge", storage=SQLITE).user_attrs["final_model"]["slots"]) == 3
