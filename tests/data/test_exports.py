"""Small files in the layouts that other tools document, read by the commands that the manual gives for them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from gramtune.study import init
from gramtune.studyfile.loading import read_study_file
from tests.doccano import write_doccano, write_doccano_zip
from tests.support import ROOT, read_dataset, read_tsv, topics

NAMES = ["tech", "billing", "ship"]
SKIPPED = 'a text that nobody gave a "right" label'
UNREAD = "a text that nobody has read, so far"
LINES = re.findall(r"^\| (.*) \| `gramtune (init .*)` \|$", (ROOT / "docs/files.md").read_text(), re.MULTILINE)
CASES = [
    pytest.param(line, several, id=f"{tool}: {several}")
    for tool, line in LINES
    for several in (False, True)
    if not re.search("one label|yes/no" if several else "several labels", tool)
]


def rows_of(several):
    frame = topics(dict.fromkeys(NAMES, 16), signal=0.8)
    rows = [(text, [label]) for text, label in zip(frame.text, frame.label, strict=True)]
    pairs = zip(rows[:12], rows[12:24], strict=True) if several else ()
    return rows + [(f'{a}, "{b}"', sorted({*first, *second})) for (a, first), (b, second) in pairs]


def json_file(name, records):
    Path(name).write_text(json.dumps(records, indent=1))


def json_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def label_studio(name, rows):
    def task(number, text, labels):
        result = [{"value": {"choices": labels}, "from_name": "topic", "to_name": "text", "type": "choices"}]
        annotation = {"id": number, "completed_by": 1, "result": result if labels else [], "was_cancelled": not labels}
        return {"id": number, "annotations": [annotation], "predictions": [], "data": {"text": text}, "project": 1}

    if name == "project.json":
        unread = {"id": 999, "annotations": [], "predictions": [], "data": {"text": UNREAD}, "project": 1}
        json_file(name, [unread, *(task(number, *row) for number, row in enumerate([*rows, (SKIPPED, [])]))])
        return
    # The converter leaves out cancelled annotations, but not the tasks that have none.
    records = [{"text": UNREAD, "id": 999, "annotator": None, "annotation_id": None, "lead_time": None}]
    for number, (text, labels) in enumerate(rows):
        topic = {"choices": labels} if labels[1:] else labels[0]
        if labels[1:] and not name.endswith(".json"):
            topic = json.dumps(topic)
        about = {"annotator": 1, "annotation_id": number + 1, "lead_time": 1 + number / 8}
        records.append({"text": text, "id": number, "topic": topic, **about})
    if name.endswith(".json"):
        json_file(name, records)
        return
    with Path(name).open("w", newline="") as file:
        separator = "," if name.endswith(".csv") else "\t"
        writer = csv.DictWriter(file, sorted(records[-1]), quoting=csv.QUOTE_NONNUMERIC, delimiter=separator)
        writer.writeheader()
        writer.writerows(records)


def doccano(name, rows):
    rows = [(UNREAD, []), *rows]
    for suffix in ("json", "csv", "txt"):
        write_doccano(f"all.{suffix}", rows)
    write_doccano_zip("doccano.zip", "jsonl", {"all": rows})
    members = {}
    for share, member in enumerate(["ann", "bob"]):
        members[member] = [(text, labels if at % 3 != share else []) for at, (text, labels) in enumerate(rows)]
    write_doccano_zip("doccano-team.zip", "jsonl", members)


def prodigy(name, rows):
    options = [{"id": label, "text": label} for label in NAMES]
    answered = [(*row, "accept") for row in rows] + [(SKIPPED, ["tech"], answer) for answer in ("reject", "ignore")]
    tasks = {
        "choices.jsonl": [{"text": t, "options": options, "accept": ls, "answer": a} for t, ls, a in answered],
        "verdicts.jsonl": [{"text": t, "label": ls[0], "answer": a} for t, ls, a in answered],
        "binary.jsonl": [
            {"text": t, "label": "tech", "answer": "accept" if "tech" in ls else "reject"} for t, ls in rows
        ]
        + [{"text": SKIPPED, "label": "tech", "answer": "ignore"}],
    }
    json_lines(name, [task | {"_input_hash": -at, "_task_hash": at} for at, task in enumerate(tasks[name])])


def spacy(name, rows):
    def paragraph(text, labels):
        return {"raw": text, "sentences": [], "cats": [{"label": one, "value": one in labels} for one in NAMES]}

    json_lines("cats.jsonl", [{"text": t, "cats": {one: float(one in ls) for one in NAMES}} for t, ls in rows])
    json_file("corpus.json", [{"id": at, "paragraphs": [paragraph(*row)]} for at, row in enumerate(rows)])


def hugging_face(name, rows):
    feature = {"names": NAMES, "_type": "ClassLabel"}
    codes = [list(map(NAMES.index, labels)) for _, labels in rows]
    if max(map(len, codes)) > 1:
        feature = {"feature": feature, "_type": "List"}
    else:
        codes = [code for (code,) in codes]
    features = {"text": {"dtype": "string", "_type": "Value"}, "label": feature}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": [text for text, _ in rows], "label": codes}, metadata=metadata)
    parquet.write_table(table, "train.parquet")
    json_lines("train.jsonl", table.to_pylist())
    table.to_pandas().to_csv("train.csv", index=False)
    Path("saved").mkdir()
    with pa.ipc.new_stream("saved/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=10)
    shutil.copy("saved/data-00000-of-00001.arrow", "saved/cache-5f1c0e8a7b3d2c41.arrow")


def r(name, rows):
    if name == "r.feather":
        labels = pa.array([*(label for _, (label,) in rows), None]).dictionary_encode()
        feather.write_feather(pa.table({"text": [*(text for text, _ in rows), SKIPPED], "label": labels}), name)
        return
    cells = [(text, f'"{label}"') for text, (label,) in rows] + [(SKIPPED.replace('"', '""'), "NA")]
    lines = [['""'] * (name != "r.txt") + ['"text"', '"label"']]
    lines += [[f'"{number}"', f'"{text}"', label] for number, (text, label) in enumerate(cells, 1)]
    Path(name).write_text("".join({"r.csv": ",", "r2.csv": ";", "r.txt": " "}[name].join(one) + "\n" for one in lines))


def folders(name, rows):
    for number, (text, (label,)) in enumerate(rows):
        Path(name, label).mkdir(parents=True, exist_ok=True)
        Path(name, label, f"{number}.txt").write_text(text + "\n")
    Path(name, "tech", ".DS_Store").write_bytes(b"\xff")


def class_files(name, rows):
    Path(name).mkdir()
    for label in NAMES:
        Path(name, f"{label}.txt").write_text("".join(f"{text}\n" for text, labels in rows if label in labels) + "\n")


WRITERS = {
    "project": label_studio,
    "doccano|all": doccano,
    "choices|verdicts|binary": prodigy,
    "cats|corpus": spacy,
    "train|saved": hugging_face,
    "reviews": folders,
    "intents": class_files,
    "r": r,
}


def write(line, several):
    """Write the file that the line names. Returns its arguments, and the labels that each text should have."""
    arguments = shlex.split(line)
    rows = rows_of(several)
    name = arguments[1]
    next(writer for pattern, writer in WRITERS.items() if re.match(pattern, name))(name, rows)
    if name in ("train.jsonl", "train.csv"):
        rows = [(text, [str(NAMES.index(label)) for label in labels]) for text, labels in rows]
    if name == "binary.jsonl":
        rows = [(text, ["accept" if "tech" in labels else "reject"]) for text, labels in rows]
    return arguments, {text: tuple(sorted(labels)) if several else labels[0] for text, labels in rows}


def test_every_writer_has_a_line():
    assert all(any(re.match(pattern, shlex.split(line)[1]) for _, line in LINES) for pattern in WRITERS)


@pytest.mark.parametrize(("line", "several"), CASES)
def test_the_line_reads_every_label(command, monkeypatch, line, several):
    monkeypatch.setattr(init, "resources", lambda *_: None)
    arguments, expected = write(line, several)
    assert "classification" in command(*arguments).out
    corpus = read_dataset(read_study_file(Path("study.toml"), {}, {}).data, Path(), {}, numeric=False).train
    assert len(corpus) == len(expected)
    assert dict(zip(corpus.texts, *corpus.targets.values(), strict=True)) == expected


@pytest.mark.slow
@pytest.mark.usefixtures("light_runs")
@pytest.mark.parametrize(("line", "several"), CASES)
def test_the_line_leads_to_a_model_that_reads_the_same_file(command, line, several):
    arguments, expected = write(line, several)
    command(*arguments, "--name", "demo")
    command("run", "study.toml", "--trials", 1, "--workers", 1)
    model = "storage/demo/blend/model.gramtune"
    file = max(Path().glob(arguments[1]))
    flags = [
        word
        for key in ("--format", "--separator", "--missing")
        if key in arguments
        for word in (key, arguments[arguments.index(key) + 1])
    ]
    (scores,) = json.loads(command("evaluate", model, file, "--json", *flags).out).values()
    assert scores["macro-f1"]["value"] > 0.85
    command("predict", model, file, "-o", "out.tsv", *flags)
    predicted = set(re.split("[,#]", ",".join(read_tsv("out.tsv").filter(like="predicted_").iloc[:, 0]))) - {""}
    assert predicted == {label for labels in expected.values() for label in (labels if several else [labels])}


@pytest.mark.parametrize(
    ("line", "several"), [case for case in CASES if not re.search(r"\.0\.|binary", case.values[0])]
)
def test_the_columns_are_suggested(command, line, several):
    arguments, _ = write(line, several)
    start = arguments.index("--text")
    assert f"Most likely: {' '.join(arguments[start : start + 4])}\n" in command(*arguments[:start], status=2).err


def test_cache_files_are_left_out_of_a_glob_that_the_shell_expanded(command):
    arguments, _ = write("init 'saved/*.arrow' --text text --target label", several=False)
    command("init", *sorted(Path("saved").glob("*.arrow")), *arguments[2:])
    assert "cache-" not in Path("study.toml").read_text()


def test_a_saved_dataset_of_several_splits_gets_the_glob_of_its_training_split(command):
    for split in ("test", "train"):
        Path("saved", split).mkdir(parents=True)
        feather.write_feather(pa.table({"text": ["a"], "label": ["b"]}), f"saved/{split}/data.arrow")
    assert "saved/train/*.arrow" in command("init", "saved", "--text", "text", "--target", "label", status=2).err
