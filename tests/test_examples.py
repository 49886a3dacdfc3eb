"""Every code block of the README and the manual is run on synthetic tables, or checked where it cannot be run."""

import importlib.util
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sqlalchemy import make_url

import gramtune
from benchmarks import __main__ as benchmarks
from gramtune.data.samples import write_sample
from gramtune.search.storage import dashboard
from tests.crew import trials
from tests.runtime.agreement import copy_runtime
from tests.support import ROOT, SQLITE, read_tsv, summary, table
from tests.tiny_encoder import build_tiny_encoder
from tests.tiny_vectors import build_tiny_vectors

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("light_runs", "own_variants")]
PAGES = {path.name: path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
ENCODER = r"(sentence-transformers|FacebookAI)/[\w-]+"
# These change the machine or need a cluster, so only their syntax is checked.
NOT_RUN = ("sudo", "sbatch")
MODEL = ["gramtune init tickets.csv --text body --target team", "gramtune run study.toml"]
WITH_OWN_TEST = {"export.md", "labelling.md", "python.md", "shared-tasks.md", "start.md"}
QUESTIONS = ["The printer is on fire", "Please refund my order"]
BEFORE = {
    "export.md": MODEL,
    "python.md": MODEL[:1],
    "search.md": [MODEL[0] + " --name essays"],
}


def blocks(page):
    """The language and the code of each block. The language is empty where the block names none."""
    text = PAGES[page].read_text()
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert 2 * len(found) == len(re.findall(r"^\s*(?:```|~~~)", text, re.MULTILINE)), f"{page} has an unread block"
    return found


def tickets(size, seed):
    frame = table(size, seed)
    return pd.DataFrame(
        {
            "subject": frame.text.str[:9],
            "body": frame.text,
            "team": frame.kind.map({"k000": "billing", "k001": "security", "k002": "shipping"}),
            "customer": np.arange(size) // 3,
            "opened": pd.date_range("2024-01-01", periods=size).strftime("%Y-%m-%d"),
            "priority": frame.y,
            "plan": frame.level,
        }
    )


def pool():
    return tickets(700, 3)


def fill_in(batch):
    """Label a batch as a person would in a spreadsheet."""
    rows = pd.read_excel(batch)
    rows.assign(team=rows.body.map(dict(zip(pool().body, pool().team, strict=True)))).to_excel(batch, index=False)


@pytest.fixture
def files():
    tickets(180, 0).to_csv("tickets.csv", index=False)
    tickets(180, 0).to_excel("tickets.xlsx", index=False)
    tickets(30, 1).drop(columns="team").to_csv("new.csv", index=False)
    tickets(30, 2).to_csv("labelled.csv", index=False)
    pool().drop(columns="team").to_csv("pool.csv", index=False)
    essays = table(90).assign(grade=lambda rows: rows.x.round(), student=np.arange(90))
    essays.to_csv("essays.csv", index=False)
    pd.concat([essays, essays.assign(text=essays.text.str[::-1])]).rename(columns={"text": "answer"}).to_csv(
        "answers.csv", index=False
    )
    essays.assign(first=essays.text, second=essays.text.str[5:] + " x", relatedness=essays.x).to_csv("pairs.csv")
    for split, size in (("train", 90), ("dev", 40), ("test", 50)):
        frame = table(size, seed=size).assign(school=range(size))
        frame.rename(columns={"x": "grammar", "y": "spelling"}).to_csv(f"{split}.csv", index=False)
        labels = frame.kind.map({"k000": "favor", "k001": "against", "k002": "none"})
        stem = split.replace("dev", "val")
        Path(f"{stem}_text.txt").write_text("".join(f"{text}\tand a tab\n" for text in frame.text))
        Path(f"{stem}_labels.txt").write_text("\n".join(labels))
    Path("theirs.txt").write_text("favor\n" * 50)


def last_line_of_make(words):
    """What `make` would run last. `make` itself accepts any variable, so those are checked against its help."""
    variables = re.search(r"Variables: (.*)", (ROOT / "Makefile").read_text())[1]
    for word in words:
        if "=" in word:
            assert word.partition("=")[0] in re.findall(r"[A-Z]+", variables), f"make has no variable for {word}"
    dry_run = ["make", "-C", ROOT, "--no-print-directory", "--dry-run", *words]
    return subprocess.run(dry_run, capture_output=True, text=True, check=True).stdout.splitlines()[-1]


def check_benchmarks(arguments):
    """Run the benchmarks' own command line, which finds its parts but skips their hours of work."""
    started = []

    def idle_part(module):
        assert importlib.util.find_spec(module), f"there is no {module}"
        return SimpleNamespace(run=started.append)

    with (
        mock.patch.multiple(benchmarks, import_module=idle_part, compile_kernels=mock.DEFAULT),
        mock.patch.object(sys, "argv", ["benchmarks", *arguments]),
    ):
        benchmarks.main()
    assert started


def check_pip(words):
    """`.ci/wheel` and `.ci/runtime` run `pip install`; here the extra only has to exist."""
    verb, requirement = words
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert verb == "install"
    assert requirement in [".", "./runtime", *(f".[{extra}]" for extra in extras)], (
        f"there is no extra in {requirement}"
    )


def post_to_service(words, texts):
    """Start uvicorn on a free port of this machine, and write its answer to one request to response.json."""
    assert words[1:4] == ["--host", "127.0.0.1", "--port"]
    with socket.create_server(("127.0.0.1", 0)) as listening:  # Requests wait in its queue until the service is up.
        command = [sys.executable, "-m", "uvicorn", words[0], "--fd", str(listening.fileno())]
        service = subprocess.Popen(command, pass_fds=[listening.fileno()])
        connection = HTTPConnection(*listening.getsockname(), timeout=120)
    try:
        connection.request("POST", "/predict", json.dumps(texts), {"Content-Type": "application/json"})
        Path("response.json").write_bytes(connection.getresponse().read())
    finally:
        connection.close()
        service.terminate()
        service.wait()


def check_layers(diagram):
    """Each name in the left column of the diagram is a package or a module of gramtune."""
    names = []
    for line in diagram.splitlines():
        left_column = line.split("  ")[0]
        names += re.findall(r"\w+", left_column)
    assert names
    assert [name for name in names if not importlib.util.find_spec(f"gramtune.{name}")] == [], "no such layer"


def check_postgresql_settings(line):
    """A line of `pg_hba.conf` or `.pgpass` must admit the URL that the page goes on to use."""
    url = make_url(re.search(r"GRAMTUNE_STORAGE=(\S+)", PAGES["machines.md"].read_text())[1])
    if line.startswith("host"):
        _, database, user, _, _ = line.split()
    else:
        host, port, database, user, _ = line.split(":")
        assert (host, port) == (url.host, "5432")
    assert (database, user) == (url.database, url.username)


CHECKS_OF_PLAIN_BLOCKS = {"architecture.md": check_layers, "machines.md": check_postgresql_settings}


@pytest.fixture
def shell(command, monkeypatch, request, tmp_path):
    """Runs a line in this process, with few trials, a tiny encoder and the test's own database."""
    monkeypatch.setattr(dashboard._Server, "serve_forever", lambda server: None)
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # It would hand on the `ARGS` of `make test-slow`.
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(line):
        if "--word-vectors" in line:
            line = re.sub(f"(?<=--word-vectors ){ENCODER}", build_tiny_vectors(tmp_path / "vectors"), line)
        if re.search(ENCODER, line):
            line = re.sub(ENCODER, str(build_tiny_encoder(tmp_path / "encoder", layers=3)), line)
        program, *words = shlex.split(re.sub(r"\$\{TMPDIR.*ID", "node", line).removeprefix("exec "), comments=True)
        if program == "make":
            last = last_line_of_make(words)
            return None if words[0] == "install" else run(last.replace("'~", f"'{tmp_path}"))
        if words[:2] == ["-m", "benchmarks"]:
            return check_benchmarks(words[2:])
        if program == "pip":
            return check_pip(words)
        if program == "uvicorn":
            return post_to_service(words, QUESTIONS)
        if program == "export":
            assert words[0].startswith("GRAMTUNE_STORAGE=postgresql://")
            return monkeypatch.setenv("GRAMTUNE_STORAGE", request.getfixturevalue("database_of_the_page"))
        if program in NOT_RUN:
            return subprocess.run(["bash", "-n", "-c", line], check=True)
        assert Path(program).name == "gramtune"
        few = ["--trials", 2, "--workers", 1]
        printed = command(*words, *{"run": few, "worker": few, "dashboard": ["--port", 0]}.get(words[0], [])).out
        if words[0] == "suggest":
            fill_in(words[words.index("-o") + 1])
        return printed

    return run


@pytest.fixture
def database_of_the_page(server):
    yield (url := server.new_database())
    server.drop_database(url)


def run_page(page, shell):
    """Gives what the last command printed, and the names that the Python examples left."""
    printed = ""
    names = {}
    for line in BEFORE.get(page, []):
        shell(line)
    for language, code in blocks(page):
        if language == "python" and (script := re.match(r"# (\w+\.py)\n", code)):
            Path(script[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "toml":  # It is a whole study file, or some top-level keys for one.
            rest = '[data]\ntrain = "train.csv"\ntext = "text"\ntargets = ["found"]'
            whole = code if "data" in tomllib.loads(code) else f'variants = ["svm"]\n{code}\n{rest}'
            Path("example.toml").write_text(whole)
            assert "should take about" in shell("gramtune check example.toml")
        elif not language:
            assert page in CHECKS_OF_PLAIN_BLOCKS, f"nothing checks the block without a language in {page}"
            CHECKS_OF_PLAIN_BLOCKS[page](code)
        else:
            assert language == "sh", f"nothing runs {language}"
            for line in code.replace("\\\n", "").splitlines():
                if not line.startswith("#"):
                    printed = shell(line)
    return printed, names


@pytest.mark.parametrize("page", sorted(set(filter(blocks, PAGES)) - WITH_OWN_TEST))
def test_a_page_runs(page, files, shell):
    if "TASK=2" in PAGES[page].read_text():
        for folder in ("data", "germeval2020"):
            Path(folder).mkdir()
            write_sample("task2", Path(folder))
    run_page(page, shell)
    commands = "".join(code for language, code in blocks(page) if language == "sh")
    if re.search(r"^(gramtune run|make study) ", commands, re.MULTILINE):
        assert list(Path().glob("storage/*/report.html"))


@pytest.mark.parametrize(
    ("page", "right", "wrong", "error"),
    [
        ("benchmarks.md", "ARGS=ridge", "ARGS=rigde", "2"),
        ("benchmarks.md", "ARGS=--quick", "ARGS=--fast", "2"),
        ("benchmarks.md", "make bench DATA=", "make bench CORPORA=", "no variable"),
        ("benchmarks.md", "make bench ", "make benchmark ", "non-zero exit status"),
        ("benchmarks.md", "```sh", "```console", "nothing runs"),
        ("benchmarks.md", "```sh", "```", "nothing checks"),
        ("benchmarks.md", "```sh", "  ```sh", "unread block"),
        ("architecture.md", "\ncli", "\nshell", "'shell'"),
        ("machines.md", "hostssl  studies", "hostssl  trials", "trials"),
        ("benchmarks.md", "make bench DATA=~/corpora ARGS=ridge", "pip install .[encoders]", "no extra"),
        ("later-texts.md", "--date opened", "--dates opened", "--dates"),
        ("decisions.md", "require = {", "requires = {", "requires"),
        ("python.md", "TextClassifier(trials=4)", "TextClassifier(trails=4)", "trails"),
    ],
)
def test_a_broken_example_is_noticed(page, right, wrong, error, files, shell, monkeypatch):
    text = PAGES[page].read_text()
    assert right in text
    Path("broken.md").write_text(text.replace(right, wrong))
    monkeypatch.setitem(PAGES, page, Path("broken.md"))
    with pytest.raises((AssertionError, SystemExit, subprocess.CalledProcessError, TypeError), match=error):
        run_page(page, shell)


def test_the_estimator_in_the_readme_predicts():
    (example,) = re.findall(r"`(gramtune\.TextClassifier\(.*?)`", PAGES["README.md"].read_text())
    rows = tickets(90, 0)
    names = {"gramtune": gramtune, "texts": rows.body, "labels": rows.team, "new_texts": rows.body[:5]}
    assert list(eval(example, names)) == list(rows.team[:5])


def test_the_walk_ends_in_predictions_and_a_refit(files, shell):
    run_page("start.md", shell)
    assert len(pd.read_csv("routed.csv").predicted_team) == 30
    assert summary("blend", "tickets")["refit"]
    assert len(read_tsv("storage/tickets/blend/suspects.tsv"))


def test_the_web_service_and_mlflow_give_the_models_answers(files, shell, monkeypatch):
    import mlflow

    copy_runtime(Path.cwd())
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")  # Thus the recipe's own setting is undone too.
    try:
        _, names = run_page("export.md", shell)
        stored = mlflow.artifacts.download_artifacts(names["logged"].model_uri)
    finally:
        mlflow.end_run()
        mlflow.set_tracking_uri(None)
    model = gramtune.load("storage/tickets/blend/model.gramtune")
    expected = list(model.predict(QUESTIONS).predicted_team)
    assert names["answers"] == names["from_mlflow"] == expected
    assert json.loads(Path("response.json").read_text()) == {"answers": expected, "model": model.info["digest"]}

    # The logged model needs neither the runtime's package nor the study's files.
    shutil.rmtree("gramtune_runtime")
    shutil.rmtree("storage")
    script = f"import mlflow; assert mlflow.pyfunc.load_model({stored!r}).predict({QUESTIONS}) == {expected}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_labelling_loop_grows_the_study(files, shell):
    run_page("labelling.md", shell)
    assert [entry["labels"] for entry in summary("blend", "tickets")["refit"]["rounds"]] == [200, 400]


def test_the_python_examples(files, shell, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")  # Thus the example's own setting is undone too.
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    try:
        _, names = run_page("python.md", shell)
        logged = mlflow.search_runs(experiment_names=["logged/svm"], order_by=["start_time"])
    finally:
        mlflow.set_tracking_uri(None)
    stored = trials(SQLITE, "logged/svm")
    assert list(logged["metrics.macro-f1"]) == pytest.approx([trial.value for trial in stored])
    assert list(logged["tags.ngrams"]) == [str(trial.user_attrs["ngrams"]) for trial in stored]
    assert len({trial.values[1] for trial in names["front"].trials}) > 1
    assert Path("front.png").stat().st_size
    assert len(names["predictions"]) == 2
    assert min(names["study"].best_value, names["search"].best_score_, summary("bayes", "tickets")["cv"]["best"]) > 0.5
    for variant in ("grid", "either"):
        assert summary(variant, "tickets")["cv"]["best"] > 0.5
        (example,) = [code for _, code in blocks("python.md") if f'register_variant("{variant}"' in code]
        assert len(list(filter(None, example.splitlines()))) < 10


def test_the_shared_task_is_entered_as_described(files, shell):
    printed, _ = run_page("shared-tasks.md", shell)
    gold, predicted = (Path(name).read_text().split() for name in ("test_labels.txt", "entry.txt"))
    score = f1_score(gold, predicted, labels=["favor", "against"], average="macro")
    assert summary("blend", "stance")["scores"]["test"]["label"]["macro-f1"]["value"] == pytest.approx(score)
    assert f"ours & ${score:.3f}$" in printed
    assert "mean of 3 seeds" in printed
