import shutil
from pathlib import Path

import pandas as pd
import pytest

import gramtune
from gramtune import files
from gramtune.study import results
from tests.support import FEATURES, read_tsv, summary, table, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
FOLDER = Path("storage/demo/blend")
ONE = ("--workers", 1)
OLD = topics({"a": 30, "b": 30})
NEW = topics({"a": 15, "b": 15, "c": 15}, seed=1)


def start(command, train=OLD, test=False, **data):
    data = {"targets": ["label"]} | ({"holdout": 0.25} if test is False else {}) | data
    command("run", write_study("svm", data, train, test, blend=True, trials=1, folds=2, space=FEATURES), *ONE)


def texts_in(name, frame):
    return set(frame.text.iloc[read_tsv(FOLDER / name).id.astype(int) - 1])


def replace_rows(*parts):
    frame = pd.concat(parts).sample(frac=1, random_state=0)
    frame.to_csv("train.csv", index=False)
    return frame


def test_a_refit_says_what_changed_and_never_tests_a_row_that_was_tuned_on(command):
    start(command)
    tuned = texts_in("cv-predictions.tsv", OLD)
    tested = texts_in("predictions.tsv", OLD)
    previous = Path("old.gramtune")
    shutil.copy(FOLDER / "model.gramtune", previous)
    corrected = OLD.assign(label=OLD.label.mask(OLD.index < 2, OLD.label.map({"a": "b", "b": "a"})))
    away = corrected[corrected.text.isin(tuned)][-10:]
    frame = replace_rows(corrected.drop(away.index), NEW)
    refusal = command("run", "study.toml", status=2).err
    assert "refit study.toml" in refusal
    assert "groups" not in refusal

    printed = command("refit", "study.toml", *ONE).out
    assert "Rows: 45 new, 10 removed and 2 relabelled." in printed
    assert "New classes of 'label': 'c'" in printed
    assert "A new search may find better settings" in printed
    now_tested = texts_in("predictions.tsv", frame)
    assert tested < now_tested
    assert not now_tested & tuned
    assert summary("blend")["finished"] == 1

    (score,) = summary("blend")["refit"]["scores"]
    frame[frame.text.isin(now_tested)].to_csv("unseen.csv", index=False)
    for model, key in ((previous, "score"), (FOLDER / "model.gramtune", "result")):
        assert f"{score[key]['value']:.3f}" in command("evaluate", model, "unseen.csv").out

    model = (FOLDER / "model.gramtune").read_bytes()
    assert "a copy" in command("export", "study.toml").out
    assert "The refit of blend" in Path(command("report", "study.toml").out.strip()).read_text()
    assert (FOLDER / "model.gramtune").read_bytes() == model
    assert "has been refitted" in command("run", "study.toml", status=2).err

    tuned |= texts_in("cv-predictions.tsv", frame)
    frame = replace_rows(corrected, NEW)  # The rows that were away come back.
    assert "refit study.toml" in command("report", "study.toml", status=2).err
    assert "10 new" in gramtune.refit("study.toml", workers=1)["blend"]["refit"]["changes"]
    assert not texts_in("predictions.tsv", frame) & tuned


def test_a_row_that_moves_to_the_test_file_is_left_out(command):
    start(command, test=NEW[:20].replace({"label": {"c": "a"}}))
    pd.concat([NEW[20:], OLD[:5]]).to_csv("test.csv", index=False)
    replace_rows(OLD[5:], NEW[:20])
    assert "has tuned on these test rows" in command("refit", "study.toml", *ONE).err
    assert len(read_tsv(FOLDER / "predictions.tsv")) == 25


@pytest.mark.parametrize("appended", [True, False])
def test_a_study_with_no_history_is_refitted_safely(command, appended):
    start(command)
    tuned = texts_in("cv-predictions.tsv", OLD)
    (FOLDER / ".rows.npz").unlink()
    (frame := pd.concat([OLD, NEW] if appended else [NEW, OLD])).to_csv("train.csv", index=False)
    notices = command("refit", "study.toml", *ONE).err
    if appended:
        assert texts_in("predictions.tsv", frame).isdisjoint(tuned)
    else:
        assert "No row is held out" in notices
        assert not summary("blend")["scores"]


def test_a_refit_takes_other_rows_but_no_other_settings_and_keeps_the_old_model_until_the_end(command, monkeypatch):
    start(command)
    model = (FOLDER / "model.gramtune").read_bytes()
    keys = Path("study.toml").read_text()
    command("refit", "study.toml", *ONE)
    command("run", "study.toml", *ONE)  # With the same rows, the search may go on.
    replace_rows(OLD, NEW)
    Path("study.toml").write_text('metric = "accuracy"\n' + keys)
    assert "`metric` was" in command("refit", "study.toml", status=2).err

    def interrupted(_):
        raise KeyboardInterrupt

    Path("study.toml").write_text(keys)
    with monkeypatch.context() as patch:
        patch.setattr(files.Replacement, "commit", interrupted)
        with pytest.raises(KeyboardInterrupt):
            gramtune.refit("study.toml", workers=1)
    assert (FOLDER / "model.gramtune").read_bytes() == model
    assert "45 new" in command("refit", "study.toml", *ONE).out


@pytest.mark.parametrize(("rows_of_a_large_refit", "members"), [(2000, 2), (100, 1)])
def test_only_a_large_refit_leaves_out_trials_that_the_blend_had(command, monkeypatch, rows_of_a_large_refit, members):
    monkeypatch.setattr(results, "_ROWS_OF_A_LARGE_REFIT", rows_of_a_large_refit)
    rows = table(160)
    keys = {"blend": True, "trials": 2, "enqueue": [{"char_ngrams": 2, "alpha": 0.1}, {"char_ngrams": 4, "alpha": 3}]}
    space = FEATURES | {"char_ngrams": [2, 4], "alpha": [0.1, 3]}
    command("run", write_study("ridge", train=rows[:150], test=False, space=space, **keys), *ONE)
    assert len(summary("blend")["members"]) == 2
    replace_rows(rows)
    command("refit", "study.toml", *ONE)
    assert len(summary("blend")["members"]) == members
