"""Everything that releases 0.1 and 0.2 offered, used as a user does. Later releases may only add to it."""

import inspect
import io
import json
import pickle
import re
import shutil
import signal
import socket
import sys
import tomllib
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn.metrics
from scipy import stats
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import gramtune
from tests.support import ROOT, read_tsv, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
MODELS = ROOT / "tests/fixtures/v1"
RELEASE_0_2 = ROOT / "tests/fixtures/0.2"
GERMEVAL = ROOT / "tests/fixtures/v1-more"
FEATURES = {"char_ngrams": 3, "word_ngrams": 2, "lowercase": "none", "sublinear_tf": True}
NUMBER_METRICS = {"spearman", "pearson", "r2", "rmse"}
LABEL_METRICS = {"macro-f1", "weighted-f1", "accuracy", "macro-pr-f1"}
DETECTION_METRICS = {"f1", "precision", "recall", "average-precision"}
WORD_SPACE = {"word_ngrams": 2, "max_df": 0.9, "norm": "l2", "idf": True}
SVM_SPACE = FEATURES | {"C": 0.5, "class_weight": "balanced"}
SPACES = {
    **dict.fromkeys(["ridge", "ridge-factored", "ridge-per-text"], FEATURES | {"alpha": 2.0}),
    **dict.fromkeys(["svm", "svm-independent"], SVM_SPACE),
    "svm-hierarchical": SVM_SPACE | {"transfer_scale": 0.5},
    "word-logistic": WORD_SPACE | {"C": 3.0, "penalty": "l1"},
    "word-forest": WORD_SPACE | {"trees": 3, "max_features": "log2"},
    "word-svm": WORD_SPACE | {"C": 3.0},
}
READING = {"format": "csv", "separator": "|", "encoding": "cp1252", "quoting": False, "skip_rows": 1, "decimal": ","}
READING |= {"columns": ["body", "x", "key"], "missing": "drop"}
READING_FLAGS = ("--format", "csv", "--separator", "|", "--encoding", "cp1252", "--no-quoting", "--skip-rows", 1)
READING_FLAGS += ("--decimal", ",", "--columns", "body", "x", "key", "--missing", "drop")


def write_awkward_table():
    """It needs every key of READING, and one of its 21 rows lacks a target."""
    rows = [f'"größe {n}|{n},500|r{n}' for n in range(20)]
    Path("odd.dat").write_text("\n".join(["a synthetic table", *rows, "no target||r20"]), encoding="cp1252")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One run with every argument of `gramtune.run`, and the flags that find it again. Tests leave it whole."""
    folder = tmp_path_factory.mktemp("finished")
    splits = {"train": table(40), "dev": table(12, seed=2), "test": table(14, seed=1)}
    splits["dev"].to_csv(folder / "dev.csv", index=False)
    data = {"targets": ["found"], "dev": "dev.csv", "selected": "selected", "audit": ["level"]}
    # The features are fixed to save time, because the report plots each searched parameter.
    keys = {"adapt": True, "folds": 2, "ensemble": 2, "space": FEATURES}
    study = write_study("svm", data, splits["train"], splits["test"], folder, **keys)
    settings = {"data": folder, "name": "named", "seed": 3, "out": folder / "out", "selected_share": 0.3}
    settings |= {"storage": f"sqlite:///{folder}/own.db", "trials": 3, "workers": 1, "timeout": 600}
    summaries = gramtune.run(study=study, variant=["svm"], nested=True, **settings, **splits)
    flags = [word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", value)]
    return SimpleNamespace(
        arguments=[study, *flags, "--variant", "svm"], summary=summaries["svm"], outputs=folder / "out/named"
    )


def test_the_exported_names(command):
    names = {"run", "load", "objective", "register_variant", "NgramRidge", "NgramSVC", "GramtuneError"}
    names |= {"TextClassifier", "TextRegressor", "refit"}
    assert names <= set(gramtune.__all__) & set(dir(gramtune))
    assert command("--version").out.strip() == gramtune.__version__
    assert "predict" in command("-h").out
    assert "--nested" in command("run", "--help").out
    with pytest.raises(gramtune.GramtuneError, match="svm"):
        gramtune.register_variant("svm", gramtune.NgramSVC, {"C": [1.0, 2.0]})


def test_the_summary(finished):
    written = finished.summary
    assert written == json.loads((finished.outputs / "svm/summary.json").read_text())
    plain = {"format_version": 1, "name": "named", "variant": "svm", "metric": "macro-f1", "synthetic": False}
    assert (plain | {"budget": 3, "finished": 3, "failed": 0, "not_converged": 0}).items() <= written.items()
    assert written["search_seconds"] > 0
    assert isinstance(written["fingerprint"], str)
    assert {"gramtune", "optuna", "scikit-learn", "numpy", "scipy", "numba"} <= written["versions"].keys()
    best, _ = written["members"]
    assert {"study", "slot", "score", "fold_scores", "params"} <= best.keys()
    assert (best["study"], best["score"], len(best["fold_scores"])) == ("named/svm", written["cv"]["best"], 2)
    assert written["cv"]["nested"] == pytest.approx(sum(written["cv"]["nested_fold_scores"]) / 2)
    for split in ("test", "dev", "test-unadapted", "dev-unadapted"):
        for metric in LABEL_METRICS | {"f1", "precision", "recall"}:
            assert {"value", "low", "high"} <= written["scores"][split]["found"][metric].keys()


def test_the_output_files(finished):
    folder = finished.outputs / "svm"
    columns = ["predicted_found", "score_found"]
    predictions = read_tsv(folder / "predictions.tsv")
    assert list(predictions) == ["id", *columns]
    assert list(read_tsv(folder / "cv-predictions.tsv")) == ["id", "fold", "gold_found", *columns]
    trials = pd.read_csv(folder / "trials.csv")
    assert {"study", "slot", "score", *SVM_SPACE, "fold_0", "fold_1", "converged", "seconds"} <= set(trials)
    assert sorted(trials["slot"]) == [0, 1, 2]

    model = gramtune.load(model=folder / "model.gramtune")
    test = table(14, seed=1)
    for texts in (test, list(test["text"]), test["text"][0]):
        labels = list(model.predict(texts=texts)["predicted_found"])
        assert labels == list(predictions["predicted_found"])[: 1 if isinstance(texts, str) else None]


def test_the_study_commands_take_the_shared_flags(finished, command):
    assert "40 rows" in command("check", *finished.arguments).out
    assert "complete" in command("worker", *finished.arguments, "--nested").err
    (finished.outputs / "report.html").unlink()
    assert command("report", *finished.arguments).out.strip() == str(finished.outputs / "report.html")
    assert "<html" in (finished.outputs / "report.html").read_text()
    assert "3 of 3 finished" in command("best", *finished.arguments).out
    (stored,) = json.loads(command("best", *finished.arguments, "--top", 1, "--json").out)["studies"]
    counts = {"study": "named/svm", "metric": "macro-f1", "budget": 3, "finished": 3, "running": 0, "failed": 0}
    assert counts.items() <= stored.items()
    (best,) = stored["best"]
    assert {"slot", "params", "score", "fold_scores", "converged", "seconds"} <= best.keys()


def test_optuna_reads_the_studies(finished):
    storage = finished.arguments[finished.arguments.index("--storage") + 1]
    assert {"named/svm", "named.nested-0/svm", "named.nested-1/svm"} <= set(optuna.get_all_study_names(storage))
    study = optuna.load_study(study_name="named/svm", storage=storage)
    assert {"variant", "budget", "created", "definition", "preparation_seconds"} <= study.user_attrs.keys()
    assert {"slot", "fold_scores"} <= study.best_trial.user_attrs.keys()
    assert study.best_value == finished.summary["cv"]["best"]


def test_a_submission_for_another_test_set(command):
    """The test set has no labels, so no time goes into intervals."""
    shutil.copytree(GERMEVAL / "dev_data_sets", "new", ignore=shutil.ignore_patterns("*student*"))
    data = {"format": "germeval2020-task1", "train": "train_data_sets", "text": "MIX_text", "document": "student_ID"}
    data["targets"] = ["math_grade", "logic_iq"]
    write_study(data=data, test=False, name="task1", trials=1, space=SPACES["ridge"])
    command("worker", "study.toml", "--data", GERMEVAL, "--workers", 1)
    command("ensemble", "study.toml", "--data", GERMEVAL, "--test", "new")
    predictions = read_tsv("storage/task1/ridge/predictions.tsv")
    assert list(predictions) == ["id", "predicted_sum", "rank"]
    assert list(read_tsv("storage/task1/ridge/cv-predictions.tsv"))[-2:] == ["gold_sum", "predicted_sum"]
    rows = [f"{row['id']}\t{row['rank']}" for row in predictions.to_dict("records")]
    assert Path("storage/task1/ridge/submission.tsv").read_text().splitlines() == ["task1", *rows]
    assert rows[0].startswith("synthetic-dev-")


@pytest.mark.slow
def test_the_built_in_studies(command):
    assert "ridge: 1 × 4,000 trials" in command("check", "task1", "--data", GERMEVAL).out
    assert "svm-hierarchical: 1 × 300 trials" in command("check", "task2", "--data", GERMEVAL).out
    Path("data").mkdir()
    for split, seed in (("training", 0), ("test", 1)):
        rows = table(seed=seed)[["text", "found", "kind"]]
        rows.to_csv(f"data/germeval2018.{split}.txt", sep="\t", header=False, index=False)
    assert "coarse: 2 classes" in command("check", "germeval2018").out
    for name in ("sick", "multiple"):
        outcome = command("check", name, "--trials", 2)
        assert "SYNTHETIC" in outcome.err
        assert all(f"word-{kind}:" in outcome.out for kind in ("logistic", "forest", "svm"))


@pytest.mark.parametrize("variant", SPACES)
def test_every_variant_takes_its_parameters(variant):
    study = write_study(variant, train=table(36), space=SPACES[variant], folds=2)
    objective = gramtune.objective(study, variant, {"ridge-factored": "x", "svm-independent": "kind"}.get(variant))
    trial = optuna.trial.FixedTrial({})  # It raises if a parameter is left to search.
    assert objective(trial) == pytest.approx(sum(trial.user_attrs["fold_scores"]) / 2)


def macro_pr_f1(gold, predicted):
    precision, recall, *_ = sklearn.metrics.precision_recall_fscore_support(gold, predicted, average="macro")
    return 2 * precision * recall / (precision + recall)


REFERENCES = {
    "spearman": lambda gold, predicted: stats.spearmanr(gold, predicted).statistic,
    "pearson": lambda gold, predicted: stats.pearsonr(gold, predicted).statistic,
    "r2": sklearn.metrics.r2_score,
    "rmse": sklearn.metrics.root_mean_squared_error,
    "macro-f1": partial(sklearn.metrics.f1_score, average="macro"),
    "weighted-f1": partial(sklearn.metrics.f1_score, average="weighted"),
    "accuracy": sklearn.metrics.accuracy_score,
    "macro-pr-f1": macro_pr_f1,
    "f1": partial(sklearn.metrics.f1_score, pos_label="Yes"),
}


@pytest.mark.parametrize("metric", [*sorted(NUMBER_METRICS), *sorted(LABEL_METRICS), "f1"])
def test_every_metric(metric):
    variant, target = ("ridge", "x") if metric in NUMBER_METRICS else ("svm", "found")
    rows = table(60, words=3).assign(part=[0, 1] * 30)
    study = write_study(variant, {"targets": [target], "fold": "part"}, rows, space=SPACES[variant], metric=metric)
    objective = gramtune.objective(study)
    assert objective.direction == ("minimize" if metric == "rmse" else "maximize")

    estimator = (gramtune.NgramRidge if variant == "ridge" else gramtune.NgramSVC)(**SPACES[variant])
    predicted = cross_val_predict(estimator, rows.text, rows[target], cv=PredefinedSplit(rows.part))
    expected = [REFERENCES[metric](rows[target][rows.part == fold], predicted[rows.part == fold]) for fold in (0, 1)]
    assert objective(optuna.trial.FixedTrial({})) == pytest.approx(sum(expected) / 2, abs=1e-6)


def test_the_objective_and_the_forms_of_a_space():
    space = FEATURES | {"C": {"low": 0.1, "high": 2.0, "log": True}, "lowercase": ["words", "none"]}
    write_study("svm", {"selected": "selected"}, space=space, seed=1)
    splits = {"train": table(36), "dev": table(9, seed=2), "test": table(9, seed=1)}
    objective = gramtune.objective(
        study="study.toml", variant="svm-independent", target="kind", data=".", seed=2, selected_share=0.2, **splits
    )
    study = optuna.create_study(direction=objective.direction)
    study.optimize(objective, n_trials=1)
    assert study.best_params.keys() == {"C", "lowercase"}
    assert study.best_trial.distributions["C"] == optuna.distributions.FloatDistribution(0.1, 2.0, log=True)
    assert study.best_trial.intermediate_values[2] == study.best_value


def test_the_estimators():
    rows = table(30)
    ridge = gramtune.NgramRidge(alpha=0.1, **FEATURES).fit(X=rows["text"], y=rows["x"])
    assert ridge.score(rows["text"], rows["x"]) > 0.9
    svm = gramtune.NgramSVC(C=10, class_weight="balanced", **FEATURES).fit(X=rows["text"], y=rows["kind"])
    assert list(svm.classes_[svm.decision_function(X=rows["text"]).argmax(axis=1)]) == list(rows["kind"])
    assert list(svm.predict(X=rows["text"])) == list(rows["kind"])
    defaults = {"char_ngrams": 5, "word_ngrams": 3, "lowercase": "words", "sublinear_tf": False}
    assert (defaults | {"alpha": 2}).items() <= gramtune.NgramRidge(2).get_params().items()
    assert (defaults | {"C": 2, "class_weight": None}).items() <= gramtune.NgramSVC(2).get_params().items()


@pytest.mark.parametrize(
    ("flags", "variant", "keys"),
    [
        ("--target x", "ridge", {"train": "rows.csv", "text": "text", "targets": ["x"], "holdout": 0.2}),
        ("--target part --holdout 0.3", "svm", {"holdout": 0.3}),
        ("--target kind level --split side", "svm-independent", {"split": "side"}),
        ("--targets x y --no-standardize --quoting", "ridge-factored", {"combine": "none", "standardize": False}),
        ("--target x y --combine sum --standardize", "ridge", {"combine": "sum", "standardize": True}),
        ("--target x --variant ridge-per-text --document key", "ridge-per-text", {"document": "key"}),
        ("--target kind --dev more.csv --test more.csv", "svm", {"dev": "more.csv", "test": "more.csv"}),
        ("--target kind --id key --fold part", "svm", {"id": "key", "fold": "part"}),
        ("--target x --group key text --audit kind", "ridge", {"group": ["key", "text"], "audit": ["kind"]}),
        (
            "--target found --positive No --selected selected --selected-share 0.2 --stop-words none",
            "word-logistic",
            {"positive": "No", "selected": "selected", "selected_share": 0.2, "stop_words": "none"},
        ),
    ],
)
def test_init_writes_its_flags_as_keys(flags, variant, keys, command):
    for name, seed in (("rows", 0), ("more", 1)):
        rows = table(40, seed).assign(key=range(40), side=["train", "train", "dev", "test"] * 10)
        rows.to_csv(f"{name}.csv", index=False)
    command("init", "rows.csv", "--text", "text", *flags.split())
    written = tomllib.loads(Path("study.toml").read_text())
    assert (written["name"], written["variants"][0]) == ("rows", variant)
    assert keys.items() <= written["data"].items()
    assert f"{variant}: " in command("check", "study.toml").out


def test_the_reading_keys(command):
    write_awkward_table()
    command("init", "odd.dat", "--text", "body", "--target", "x", "--name", "mine", "-o", "a.toml", *READING_FLAGS)
    written = tomllib.loads(Path("a.toml").read_text())
    assert written["name"] == "mine"
    assert READING.items() <= written["data"].items()
    study = write_study(data={"train": {"path": "odd.*"} | READING, "text": "body", "targets": ["x"]}, test=False)
    assert "x: 0.5 to 19.5" in command("check", study).out


def test_the_table_formats(command):
    rows = table(10)
    rows.to_csv("a.tsv.gz", sep="\t", index=False)
    rows.to_csv("b.csv.bz2", index=False)
    rows.to_json("c.jsonl.xz", orient="records", lines=True)
    rows.to_json("d.json", orient="records")
    rows.to_parquet("e.parquet")
    with pd.ExcelWriter("f.xlsx") as book:
        rows.head(3).to_excel(book, sheet_name="first", index=False)
        rows.to_excel(book, sheet_name="second", index=False)
    files = ["a.tsv.gz", "b.csv.bz2", "c.jsonl.xz", "d.json", "e.parquet", "f.xlsx"]
    command("init", *files, "--text", "text", "--target", "x", "--test", "d.json", "--sheet", 2, "--output", "a.toml")
    assert "train: 60 rows" in command("check", "a.toml").out
    assert len(command("predict", MODELS / "svm.gramtune", "f.xlsx", "--sheet", "first").out.splitlines()) == 4


def test_predict(command, monkeypatch):
    write_awkward_table()
    arguments = ("predict", MODELS / "ridge.gramtune", "odd.dat", *READING_FLAGS, "--text", "body", "--id", "key")
    printed = pd.read_csv(io.StringIO(command(*arguments, "--keep", "x", "body").out), sep="\t")
    assert list(printed) == ["id", "predicted_sum", "rank", "x", "body"]
    readers = {"tsv": read_tsv, "csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    for suffix, read in (readers | {"jsonl": lambda path: pd.read_json(path, lines=True)}).items():
        command(*arguments, "-o" if suffix == "tsv" else "--output", f"out.{suffix}")
        assert list(read(f"out.{suffix}")["id"]) == [f"r{n}" for n in range(21)]

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"one text\nanother\n")))
    header, *rows = command("predict", MODELS / "svm.gramtune", "-", "--format", "text").out.splitlines()
    assert header.split("\t") == ["id", "predicted_kind", "predicted_level", "score_kind", "score_level"]
    assert len(rows) == 2


@pytest.mark.parametrize(
    ("variant", "target", "metrics"),
    [
        ("ridge-factored", "x", NUMBER_METRICS | {"rank-error-sd", "overall-spearman", "overall-rank-error-sd"}),
        ("svm", "kind+level", LABEL_METRICS),
        ("word-svm", "found", LABEL_METRICS | DETECTION_METRICS | {f"plain-{name}" for name in DETECTION_METRICS}),
    ],
)
def test_evaluate(variant, target, metrics, command):
    table(12).rename(columns={"text": "body"}).assign(key=range(12)).to_csv("rows.dat", sep="|", index=False)
    flags = ("--text", "body", "--id", "key", "--format", "csv", "--separator", "|", "--encoding", "utf-8")
    flags += ("--quoting", "--skip-rows", 0, "--decimal", ".", "--missing", "error", "--json")
    scores = json.loads(command("evaluate", MODELS / f"{variant}.gramtune", "rows.dat", *flags).out)[target]
    assert all({"value", "low", "high"} <= scores[name].keys() for name in metrics)


def test_evaluate_prints_a_table(finished, command):
    table(12)[["text", "found"]].to_excel("rows.xlsx", sheet_name="rows", header=False, index=False)
    model = finished.outputs / "svm/model.gramtune"
    flags = ("--sheet", "rows", "--columns", "text", "found")
    assert "macro-f1" in command("evaluate", model, "rows.xlsx", *flags).out


def test_explain(command):
    few, many = (command("explain", MODELS / "ridge.gramtune", table()["text"][0], "--top", top).out for top in (1, 3))
    assert "predicted_sum" in few
    assert len(many.splitlines()) == len(few.splitlines()) + 2


def test_list_delete_and_the_exit_statuses(command, monkeypatch):
    stopped = command("run", write_study(), "--timeout", 0, "--workers", 1, "--out", "o", status=3)
    assert "gramtune run study.toml" in stopped.err
    place = ("--out", "elsewhere", "--storage", "sqlite:///o/studies.db")
    assert command("list", *place).out.split()[:6] == ["study", "budget", "finished", "running", "failed", "demo/ridge"]
    answers = {
        1: lambda: "n\n",
        130: lambda: signal.raise_signal(signal.SIGINT),
        143: lambda: signal.raise_signal(signal.SIGTERM),
    }
    for status, answer in answers.items():
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=answer))
        command("delete", "demo", *place, status=status)
    monkeypatch.setenv("GRAMTUNE_STORAGE", "sqlite:///o/studies.db")
    assert "demo/ridge" in command("delete", "demo/ridge", "--yes").out
    assert "demo/ridge" not in command("list").out
    assert "demo" in command("delete", "demo", "-y", status=2).err


@pytest.mark.parametrize("name", ["GRAMTUNE_GRACE", "GRAMTUNE_PATIENCE"])
def test_the_waiting_times_come_from_the_environment(name, command, monkeypatch):
    monkeypatch.setenv(name, "2.5")
    command("list")
    monkeypatch.setenv(name, "soon")
    assert name in command("list", status=2).err


def test_the_dashboard_listens_where_it_is_told(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = ("--host", "127.0.0.1", "--port", port, "--allow-edits", "--out", "o", "--storage", "sqlite:///s.db")
        assert f"127.0.0.1:{port}" in command("dashboard", *flags, status=2).err


STUDY_FLAGS = "data name out seed selected-share storage time-limit timeout trials variant workers"
FILE_FLAGS = "columns decimal decode-labels encoding format id missing quoting separator sheet skip-rows text where"
FLAGS_OF_0_2 = {
    "init": f"{FILE_FLAGS} adapt audit combine date dev dev-labels document embeddings embeddings-prompt features fold "
    "group holdout label-separator labels metric metric-labels multilabel name order output positive refit require "
    "selected selected-share split standardize stop-words target test test-labels unlabelled validation variant "
    "vectors weight whitespace",
    "run": f"{STUDY_FLAGS} from nested",
    "refit": STUDY_FLAGS,
    "export": f"{STUDY_FLAGS} max-ngrams min-texts no-embeddings output",
    "predict": f"{FILE_FLAGS} keep min-confidence original-units output probabilities scores top whole-numbers",
    "evaluate": f"{FILE_FLAGS} json labels",
    "compare": "data format labels metric out storage test",
    "explain": "column top",
}


@pytest.mark.parametrize("verb", FLAGS_OF_0_2)
def test_the_commands_keep_their_flags(verb, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    listed = re.findall(r"--([a-z][a-z-]+)", command(verb, "--help").out)
    assert set(FLAGS_OF_0_2[verb].split()) - set(listed) == set()


@pytest.mark.parametrize(
    ("function", "names"),
    [
        ("run", "study variant trials time_limit train dev test metric sampler pruner from_study nested"),
        ("refit", "study variant train dev test metric data name out storage workers"),
        ("register_variant", "name model space"),
    ],
)
def test_the_functions_keep_their_arguments(function, names):
    assert set(names.split()) - set(inspect.signature(getattr(gramtune, function)).parameters) == set()


def test_the_study_estimators_keep_their_defaults():
    defaults = dict.fromkeys(["trials", "time_limit", "variants", "metric", "embeddings", "space", "text", "storage"])
    defaults |= {"n_jobs": -1, "random_state": 0, "refit": "all", "verbose": False}
    assert defaults.items() <= gramtune.TextRegressor().get_params().items()
    assert (defaults | {"require": None}).items() <= gramtune.TextClassifier().get_params().items()


def test_a_text_classifier_is_saved_exported_and_pickled():
    rows = table(60)
    classifier = gramtune.TextClassifier(trials=1, variants=["svm"], space=FEATURES, n_jobs=1)
    classifier.fit(rows["text"], rows["kind"], 1 + rows["part"], groups=np.arange(60) // 2)
    assert not list(Path().iterdir())
    probabilities = classifier.predict_proba(rows["text"])
    assert list(classifier.classes_) == ["k000", "k001", "k002"]
    assert classifier.summary_["variants"]["svm"]["finished"] == 1

    classifier.save("saved.gramtune")
    saved = gramtune.load("saved.gramtune")
    assert list(saved.predict(rows["text"])["predicted_target"]) == list(classifier.predict(rows["text"]))
    assert saved.predict_proba(rows["text"]).to_numpy() == pytest.approx(probabilities)
    assert pickle.loads(pickle.dumps(classifier)).predict_proba(rows["text"]) == pytest.approx(probabilities)
    classifier.export("small.gramtune", max_ngrams=20, min_texts=4, embeddings=False)
    assert Path("small.gramtune").stat().st_size < Path("saved.gramtune").stat().st_size


def test_a_text_regressor_is_scored_on_a_validation_set():
    rows = table(60)
    validation = table(30, seed=1)
    regressor = gramtune.TextRegressor(trials=1, space=FEATURES, refit="train", n_jobs=1)
    regressor.fit(rows["text"], rows["x"], X_val=validation["text"], y_val=validation["x"])
    assert regressor.summary_["metric"] == "rmse"
    assert len(regressor.summary_["members"][0]["fold_scores"]) == 1
    assert regressor.score(rows["text"], rows["x"]) > 0.5


def test_a_blend_has_its_files_and_its_summary_and_is_refitted():
    keys = {"blend": True, "trials": 1, "folds": 2, "space": FEATURES, "require": {"recall": 0.8}}
    study = write_study("svm", {"targets": ["found"]}, **keys)
    summaries = gramtune.run(study, workers=1)
    assert {"cv", "finished"} <= summaries["svm"].keys()
    written = summaries["blend"]
    assert {"scores", "classes", "baselines", "require", "calibration_error", "variants", "warnings"} <= written.keys()
    assert {"study", "slot", "score", "fold_scores", "params", "weights"} <= written["members"][0].keys()
    assert written["classes"]["test"]["found"]["Yes"].keys() >= {"precision", "recall", "f1", "support"}
    assert {baseline["kind"] for baseline in written["baselines"]} >= {"untuned", "constant"}
    (requirement,) = written["require"]["out-of-fold"]
    assert {"target": "found", "label": "Yes", "metric": "recall", "level": 0.8}.items() <= requirement.items()

    assert not Path("storage/demo/svm").exists()
    old_folder = RELEASE_0_2 / "outputs/recall/blend"
    assert Path("storage/demo/blend/model.gramtune").is_file()
    for name in ("predictions.tsv", "cv-predictions.tsv", "errors.tsv", "suspects.tsv"):
        assert set(read_tsv(old_folder / name)) <= set(read_tsv(Path("storage/demo/blend", name))), name

    more_rows = pd.concat([table(), table(10, seed=5)], ignore_index=True)
    refitted = gramtune.refit(study, train=more_rows, workers=1)["blend"]["refit"]
    assert {"changes", "advice", "scores"} <= refitted.keys()
    assert "10 new" in refitted["changes"]


def test_a_model_gives_probabilities_and_a_pipeline():
    model = gramtune.load(RELEASE_0_2 / "outputs/default/blend/model.gramtune")
    texts = pd.Series(["printer toner jam", "maybe later"], index=[7, 3])
    assert list(model.predict(texts, keep_index=False).index) == [0, 1]
    predicted = model.predict(texts, top=2)
    probabilities = model.predict_proba(texts, target="team")
    assert list(predicted.index) == [7, 3]
    assert list(probabilities) == ["accounts", "billing", "devices"]
    assert list(predicted["top1_team"]) == list(probabilities.idxmax(axis=1))
    assert list(predicted["top2_probability_team"]) == pytest.approx(list(probabilities.median(axis=1)))
    assert list(model.predict(texts, min_confidence=0.9)["predicted_team"].isna()) == [False, True]

    pipeline = model.to_sklearn()
    assert b"gramtune" not in pickle.dumps(pipeline)
    assert list(pipeline.predict(texts)) == list(predicted["predicted_team"])
    assert pipeline.predict_proba(texts) == pytest.approx(probabilities.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "csv", "json"])
def test_compare_takes_a_model_and_a_file_of_predictions(form, command):
    model = RELEASE_0_2 / "models/on-dev.blend.gramtune"
    Path("theirs.txt").write_text("billing\n" * 20)
    flags = ("--test", RELEASE_0_2 / "test.jsonl", "--metric", "accuracy", "--format", form)
    printed = command("compare", f"ours={model}", "theirs=theirs.txt", *flags).out
    share = (pd.read_json(RELEASE_0_2 / "test.jsonl", lines=True)["team"] == "billing").mean()
    assert "ours" in printed
    assert f"{share:g}" in printed.partition("theirs")[2]
