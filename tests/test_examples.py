"""Every block of commands, Python or TOML in the README and the manual runs, page by page, on synthetic tables."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from gramtune.data.samples import write_sample
from gramtune.search.storage import dashboard
from tests.support import ROOT, read_tsv, summary, table
from tests.tiny_encoder import build_tiny_encoder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("light_runs", "own_variants")]
PAGES = {path.name: path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
ENCODER = r"(sentence-transformers|FacebookAI)/[\w-]+"
# These change the machine or need a cluster, so only their syntax is checked. `.ci/wheel` does run `pip install`.
NOT_RUN = ("sudo", "sbatch", "pip")
MODEL = ["gramtune init tickets.csv --text body --target team", "gramtune run study.toml"]
BEFORE = {
    "export.md": MODEL,
    "python.md": MODEL[:1],
    "search.md": [MODEL[0] + " --name essays"],
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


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


@pytest.fixture
def files():
    tickets(180, 0).to_csv("tickets.csv", index=False)
    tickets(180, 0).to_excel("tickets.xlsx", index=False)
    tickets(30, 1).drop(columns="team").to_csv("new.csv", index=False)
    tickets(30, 2).to_csv("labelled.csv", index=False)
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


@pytest.fixture
def shell(command, monkeypatch, request, tmp_path):
    """Runs a line in this process, with few trials, a tiny encoder and the test's own database."""
    monkeypatch.setattr(dashboard._Server, "serve_forever", lambda server: None)
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # It would hand on the `ARGS` of `make test-slow`.
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(line):
        if re.search(ENCODER, line):
            line = re.sub(ENCODER, str(build_tiny_encoder(tmp_path / "encoder", layers=3)), line)
        program, *words = shlex.split(re.sub(r"\$\{TMPDIR.*ID", "node", line).removeprefix("exec "), comments=True)
        if program == "make":
            dry_run = ["make", "-C", ROOT, "--no-print-directory", "--dry-run", *words]
            last = subprocess.run(dry_run, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
            return run(last.replace("'~", f"'{tmp_path}")) if last.startswith("exec ") else last
        if program == "export":
            assert words[0].startswith("GRAMTUNE_STORAGE=postgresql://")
            return monkeypatch.setenv("GRAMTUNE_STORAGE", request.getfixturevalue("database_of_the_page"))
        if program in NOT_RUN:
            return subprocess.run(["bash", "-n", "-c", line], check=True)
        assert Path(program).name == "gramtune"
        few = ["--trials", 2, "--workers", 1]
        return command(*words, *{"run": few, "worker": few, "dashboard": ["--port", 0]}.get(words[0], [])).out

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
        if language == "python":
            exec(code, names)
        elif language == "toml":  # It is a whole study file, or some top-level keys for one.
            rest = '[data]\ntrain = "train.csv"\ntext = "text"\ntargets = ["found"]'
            whole = code if "data" in tomllib.loads(code) else f'variants = ["svm"]\n{code}\n{rest}'
            Path("example.toml").write_text(whole)
            assert "should take about" in shell("gramtune check example.toml")
        else:
            assert language == "sh"
            for line in code.replace("\\\n", "").splitlines():
                printed = printed if line.startswith("#") else shell(line)
    return printed, names


@pytest.mark.parametrize("page", sorted(set(filter(blocks, PAGES)) - {"start.md", "python.md", "shared-tasks.md"}))
def test_a_page_runs(page, files, shell):
    if "TASK=2" in PAGES[page].read_text():
        for folder in ("data", "germeval2020"):
            Path(folder).mkdir()
            write_sample("task2", Path(folder))
    run_page(page, shell)
    assert [*Path().glob("*.toml"), *Path().glob("storage/*/report.html")] or page == "benchmarks.md"


def test_the_walk_ends_in_predictions_and_a_refit(files, shell):
    run_page("start.md", shell)
    assert len(pd.read_csv("routed.csv").predicted_team) == 30
    assert summary("blend", "tickets")["refit"]
    assert len(read_tsv("storage/tickets/blend/suspects.tsv"))


def test_the_python_examples(files, shell):
    _, names = run_page("python.md", shell)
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
