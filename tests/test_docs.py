"""The manual's examples run, its links lead somewhere, and it names every key."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from gramtune.studyfile.schema import Data, StudyFile
from gramtune.variants.registry import BUILT_IN
from tests.support import ROOT, summary, table


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_python_examples_run(command, own_variants):
    table(120).rename(columns={"text": "body", "kind": "team"}).to_csv("tickets.csv", index=False)
    command("init", "tickets.csv", "--text", "body", "--target", "team")
    names = {}
    for example in examples("python.md", "python"):
        exec(example, names)
    assert len(names["predictions"]) == 2
    assert min(names["study"].best_value, names["search"].best_score_, summary("bayes", "tickets")["cv"]["best"]) > 0.5
    for variant in ("grid", "either"):
        assert summary(variant, "tickets")["cv"]["best"] > 0.5
        (example,) = [one for one in examples("python.md", "python") if f'register_variant("{variant}"' in one]
        assert len(list(filter(None, example.splitlines()))) < 10


def test_the_example_study_file_is_accepted(command):
    (example,) = examples("study-file.md", "toml")
    Path("study.toml").write_text(example)
    for name in ("train", "test"):
        frame = table().rename(columns={"x": "grammar", "y": "spelling"}).assign(school=range(80))
        frame.to_csv(tomllib.loads(example)["data"][name], index=False)
    assert "ridge: 1 × 4,000 trials" in command("check", "study.toml").out


def test_the_shared_task_is_entered_as_described(command):
    for split, size in (("train", 90), ("val", 40), ("test", 50)):
        frame = table(size, seed=size).replace({"k000": "favor", "k001": "against", "k002": "none"})
        Path(f"{split}_text.txt").write_text("".join(f"{text}\tand a tab\n" for text in frame.text))
        Path(f"{split}_labels.txt").write_text("\n".join(frame.kind))
    Path("theirs.txt").write_text("favor\n" * 50)
    for line in "".join(examples("shared-tasks.md", "sh")).replace("\\\n", "").splitlines():
        _, verb, *arguments = shlex.split(line)
        printed = command(verb, *arguments, *["--trials", 2, "--workers", 1] * (verb == "run")).out
    score = f1_score(frame.kind, Path("entry.txt").read_text().split(), labels=["favor", "against"], average="macro")
    assert summary("blend", "stance")["scores"]["test"]["label"]["macro-f1"]["value"] == pytest.approx(score)
    assert f"ours & ${score:.3f}$" in printed
    assert "mean of 3 seeds" in printed


def test_every_key_and_parameter_is_described():
    keys, files, models = ((ROOT / "docs" / page).read_text() for page in ("study-file.md", "files.md", "models.md"))
    keys += files
    assert [key for key in StudyFile.model_fields | Data.model_fields if f"`{key}`" not in keys] == ["data", "space"]
    names = [name for variant in BUILT_IN.values() for name in (variant.name, *variant.parameters)]
    assert not [name for name in names if f"`{name}`" not in models]


def local_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere_and_every_page_has_one_that_leads_to_it():
    manual = set(ROOT.glob("docs/*.md"))
    links = [(page, link) for page in (ROOT / "README.md", *manual) for link in local_links(page)]
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []
    assert manual
    assert manual <= {page.parent / link.partition("#")[0] for page, link in links}
