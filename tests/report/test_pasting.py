"""Every setting and command that the advice can suggest is pasted as it is printed, and must do what it promises."""

import html
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gramtune
from gramtune.data.samples import write_sample
from gramtune.encoders import encoder as encoder_module
from gramtune.encoders.encoder import Encoder
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import Refit
from gramtune.metrics.bootstrap import Interval
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.report import advice
from gramtune.report.data import ReportData
from gramtune.search.record import WiderRange
from gramtune.study.instructions import instructions
from gramtune.studyfile.space import Range, space_to_json
from tests.support import summary, topics
from tests.tiny_vectors import build_tiny_vectors

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("light_runs")]
SIZES = {"a": 50, "b": 40, "c": 30}
CLEARLY_WORSE = Interval(-0.2, -0.3, -0.1)


def set_lines(sentence, lines):
    """Edit the file that the sentence names, as a user with a text editor would."""
    path = Path(re.search(r"(?:of|in) (\S+\.toml)", sentence)[1])
    rows = path.read_text().splitlines()
    heading = re.search(r"\[[^\]]+\]", sentence)
    if heading and not any(row.startswith(heading[0]) for row in rows):
        assert "add that heading at the end" in sentence
        rows.append(heading[0])
    start = 1 + next(place for place, row in enumerate(rows) if row.startswith(heading[0])) if heading else 0
    end = next((place for place in range(start, len(rows)) if rows[place].startswith("[")), len(rows))
    keys = {line.partition(" =")[0] for line in lines}
    kept = [row for row in rows[start:end] if row.partition(" =")[0] not in keys]
    path.write_text("\n".join([*rows[:start], *lines, *kept, *rows[end:]]) + "\n")


@pytest.fixture
def paste(command):
    """Follow pairs of a sentence and its lines."""

    def follow(steps):
        for sentence, lines in steps:
            if "add or replace" in sentence:
                set_lines(sentence, lines)
                continue
            (line,) = lines
            program, *arguments = shlex.split(line)
            if program == "cp":
                Path(arguments[1]).write_text(Path(arguments[0]).read_text())
            else:
                command(*(arguments[2:] if arguments[0] == "-m" else arguments))

    return follow


@pytest.fixture
def follow(paste):
    """Follow the piece of advice on a result that begins with `action`."""

    def follow_advice(result, action):
        (piece,) = [piece for piece in advice.ranked(result) if piece.action.startswith(action)]
        paste(instructions(load_settings("study.toml", Options()), piece.change))

    return follow_advice


@pytest.fixture
def start(command):
    """Run a study whose file `init` wrote, after the `lines` were set at its top."""

    def run(*flags, lines=("trials = 1",), result="blend", sizes=SIZES):
        topics(sizes).to_csv("demo.csv", index=False)
        topics(SIZES, seed=1)[["text"]].to_csv("unlabelled.csv", index=False)
        command("init", "demo.csv", "--text", "text", "--target", "label", *flags)
        set_lines("the top of study.toml", ["folds = 2", *lines])
        command("run", "study.toml")
        return ReportData.load(Path("storage/demo", result))

    return run


def with_searches(result, **changes):
    return replace(result, searches=[replace(search, **changes) for search in result.searches])


def beaten_by(result, kind):
    baseline = replace(result.summary.baselines[0], kind=kind, difference=CLEARLY_WORSE)
    return replace(result, summary=replace(result.summary, baselines=[baseline]), min_texts_costs=[])


def steps_on_the_page(after):
    """The first instructions that follow the text `after`, up to their command."""
    page = Path("storage/demo/report.html").read_text().partition(after)[2]
    steps = []
    for sentence, lines in re.findall(r'<p class="instruction">(.*?)</p><pre>(.*?)</pre>', page, re.DOTALL):
        steps.append((html.unescape(re.sub("</?code>", "", sentence)), html.unescape(lines).splitlines()))
        if "add or replace" not in sentence:
            return steps
    raise AssertionError(f"No command follows {after!r}.")


def test_more_rows_word_vectors_and_min_texts(start, follow):
    result = start()
    curve = result.curves["label"]._replace(gain=Interval(0.2, 0.1, 0.3), outlook=0.1)
    score = Interval(0.5, 0.4, 0.6)
    cost = BaselineScore("untuned", "", "test", "label", score, score, Interval(0.2, 0.1, 0.3))
    setup = replace(result.setup, suggested_word_vectors=build_tiny_vectors(Path("vectors")))
    result = replace(result, curves={"label": curve}, setup=setup)

    follow(result, "Label more rows")
    assert Path("batch.xlsx").exists()
    follow(result, "Add word vectors")
    assert set(summary("blend")["variants"]) == {"svm", "nb-svm", "vector-svm"}
    follow(replace(beaten_by(result, "untuned"), min_texts_costs=[cost]), "Keep the rare n-grams")
    assert ReportData.load(Path("storage/demo-v2/blend")).setup.min_texts == 1


def test_wider_ranges_with_and_without_a_table_of_their_own_and_a_new_search(start, follow):
    result = start()
    assert "[space.nb-svm]" in Path("study.toml").read_text()
    wider = WiderRange("C", "upper", "C = { low = 0.03, high = 50, log = true }", 1, 1)
    follow(with_searches(result, wider_ranges=[wider]), "Widen the range")
    widened = ReportData.load(Path("storage/demo-v2/blend"))
    assert [(search.space["C"].high, search.added > 0) for search in widened.searches] == [(50, True)] * 2

    narrow = with_searches(beaten_by(result, "untuned"), stored_space=space_to_json({"C": Range(0.001, 0.01)}))
    follow(narrow, "Widen the range")
    assert 1 in ReportData.load(Path("storage/demo-v3/blend")).searches[0].space["C"]

    follow(replace(result, summary=replace(result.summary, refit=Refit("", [], "Search."))), "Search again")
    assert summary("blend", "demo-v4")["added"] == 0


def test_more_trials_and_the_best_trial_alone(start, follow):
    result = start("--variant", "svm", lines=["trials = 3", "blend = false", "ensemble = 3"], result="svm")
    follow(beaten_by(with_searches(result, settled=True), "best-member"), "Use the best trial alone")
    assert len(summary("svm")["members"]) == 1

    result = with_searches(result, standard_error=1e-6)
    follow(with_searches(result, budget=4), "Finish the search")
    assert summary("svm")["finished"] == 4
    follow(with_searches(result, budget=5, time_limit=30.0), "Search for longer")
    follow(result, "Run more trials")
    assert summary("svm")["finished"] == 20


@pytest.mark.parametrize(
    ("sizes", "after"), [({"a": 150, "b": 100}, "Choosing between"), ({"a": 90, "b": 80, "c": 70}, "Answering only")]
)
def test_a_requirement_as_the_page_gives_it(sizes, after, start, paste):
    start(sizes=sizes)
    steps = steps_on_the_page(after)
    paste(steps)
    (outcome,) = summary("blend")["require"]["out-of-fold"]
    assert steps[0][1] == [f"require = {{ {outcome['metric']} = {outcome['level']} }}"]


def test_min_confidence_and_nested_cross_validation_as_the_page_gives_them(start, paste, command):
    start("--variant", "svm")
    flag = re.findall(r"--min-confidence [\d.]+", Path("storage/demo/report.html").read_text())[-1]
    answers = command("predict", "storage/demo/blend/model.gramtune", "unlabelled.csv", *flag.split()).out
    assert 0 < len(re.findall(r"\t[abc]\b", answers)) < sum(SIZES.values())

    study = Path("study.toml")
    study.write_text(re.sub("holdout = .*", "", study.read_text()))
    command("delete", "demo", "--yes")
    command("run", study)
    paste(steps_on_the_page("nested cross-validation"))
    assert summary("blend")["cv"]["nested"] > 0


def test_distilling_in_place_of_adapting_and_back_to_the_teacher(start, follow, monkeypatch):
    folder = Path(build_tiny_vectors(Path("encoder")))
    (folder / "config.json").write_text('{"hidden_size": 3}')
    labels = dict(topics(SIZES).itertuples(index=False))
    monkeypatch.setattr(
        Encoder, "_run_model", lambda _, texts: np.eye(3)[["abc".find(labels.get(text, "a")) for text in texts]]
    )
    monkeypatch.setattr(encoder_module, "require_extra", lambda _: None)

    follow(start("--embeddings", "encoder", lines=["trials = 1", 'adapt = "iterative"']), "To ship a small model")
    student = ReportData.load(Path("storage/demo/blend"))
    assert student.setup.distilled_on
    (teacher,) = student.alternatives
    assert teacher.difference.value == pytest.approx(teacher.result.value - teacher.score.value)
    assert teacher.score == student.score("test-teacher", "label")

    follow(student, "Add unlabelled texts")
    assert ReportData.load(Path("storage/demo/blend")).setup.needs_encoder


def test_a_built_in_study_is_copied_before_it_is_changed(command, paste):
    write_sample("task1", Path("data"))
    command("run", "task1", "--trials", 2)
    change = advice.Change("report", edits={"": ["ensemble = 1"]})
    paste(instructions(load_settings("task1", Options()), change))
    assert len(summary(name="task1")["members"]) == 1


def test_a_study_in_python_is_told_the_arguments_of_its_call():
    study = {"name": "demo", "variants": ["svm"], "trials": 1, "folds": 2, "data": {"text": "text", "targets": "label"}}
    gramtune.run(study, train=topics(SIZES))
    change = advice.Change("run", options={"trials": 2}, needs_new_name=True, copies_trials=True)
    ((sentence, _),) = instructions(load_settings(study, Options(frames={"train": topics(SIZES)})), change)
    arguments = eval(f"dict({re.findall('`(.*?)`', sentence)[-1]})")
    written = gramtune.run(study, train=topics(SIZES), **arguments)["svm"]
    assert (written["name"], written["budget"], written["added"]) == ("demo-v2", 2, 1)
