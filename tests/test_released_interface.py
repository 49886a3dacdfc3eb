"""Everything that release 0.1.0 offered, used as a user does. Later releases may add to it, but take nothing away."""

import io
import json
import shutil
import signal
import socket
import sys
import tomllib
from functools import partial
from pathlib import Path
from types import SimpleNamespace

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
    """One run with every argument of `gramtune.run`, and the flags that find it again. Tests only read it."""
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
    assert "gramtune" in command("run", write_study(), "--timeout", 0, "--workers", 1, "--out", "o", status=3).err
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
