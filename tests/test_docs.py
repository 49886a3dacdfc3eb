"""The manual's examples run, its links lead somewhere, and it names every key."""

import re
import tomllib
from pathlib import Path

import pytest

from gramtune.studyfile.schema import Data, StudyFile
from gramtune.variants.registry import BUILT_IN
from tests.support import ROOT, summary, table


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(command, own_variants):
    table(120).rename(columns={"text": "body", "kind": "team"}).to_csv("tickets.csv", index=False)
    command("init", "tickets.csv", "--text", "body", "--target", "team")
    names = {}
    for example in examples("python.md", "python"):
        exec(example, names)
    assert len(names["predictions"]) == 2
    assert min(names["study"].best_value, names["search"].best_score_, summary("bayes", "tickets")["cv"]["best"]) > 0.5


def test_the_example_study_file_is_accepted(command):
    (example,) = examples("study-file.md", "toml")
    Path("study.toml").write_text(example)
    for name in ("train", "test"):
        frame = table().rename(columns={"x": "grammar", "y": "spelling"}).assign(school=range(80))
        frame.to_csv(tomllib.loads(example)["data"][name], index=False)
    assert "ridge: 1 × 4,000 trials" in command("check", "study.toml").out


def test_every_key_and_parameter_is_described():
    keys, models = ((ROOT / "docs" / page).read_text() for page in ("study-file.md", "models.md"))
    assert [key for key in StudyFile.model_fields | Data.model_fields if f"`{key}`" not in keys] == ["data", "space"]
    names = [name for variant in BUILT_IN.values() for name in (variant.name, *variant.parameters)]
    assert not [name for name in names if f"`{name}`" not in models]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
