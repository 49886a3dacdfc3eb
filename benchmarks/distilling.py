"""Few labels and many unlabelled texts: a distilled model beside its teacher. It needs the extra `embeddings`."""

from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.cases import final_summary
from benchmarks.embeddings import MINILM
from benchmarks.measuring import gramtune, print_table, timed
from gramtune import load

HEADER = [
    "corpus", "metric", "word vectors alone", "teacher", "student", "CPU s", "MB",
    "texts a CPU second: teacher", "student", "ratio",
]  # fmt: skip
# The corpus, its target and its metrics. Classes get 10 labels each, and a number gets 1,000.
RUNS = [
    ("banking77", "category", ["macro-f1"]),
    ("clinc150", "intent", ["macro-f1"]),
    ("emobank", "valence", ["pearson", "rmse"]),
]


def run(bench):
    print_table(HEADER, (row for corpus in RUNS for row in measure(bench, *corpus)))


def measure(bench, corpus, target, metrics):
    train = read(bench, corpus, "train")[["text", target]]
    test = read(bench, corpus, "test")[["text", target]]
    is_number = train[target].dtype.kind == "f"
    labelled = train.sample(1000, random_state=0) if is_number else train.groupby(target).sample(10, random_state=0)
    labelled.to_csv(f"{corpus}.csv", index=False)
    test.to_csv(f"{corpus}-test.csv", index=False)
    train.drop(labelled.index)[["text"]].to_csv(f"{corpus}-unlabelled.csv", index=False)

    def init_and_run(name, *flags):
        columns = ["--text", "text", "--target", target, "--test", f"{corpus}-test.csv"]
        init = gramtune("init", f"{corpus}.csv", *columns, *flags, "--name", name, "-o", f"{name}.toml")
        return init.cpu + gramtune("run", f"{name}.toml").cpu

    init_and_run(f"{corpus}-vectors", "--word-vectors", MINILM)
    alone = final_summary(f"{corpus}-vectors")["scores"]
    name = f"{corpus}-distilled"
    cpu = init_and_run(name, "--embeddings", MINILM, "--unlabelled", f"{corpus}-unlabelled.csv", "--distil")
    scores = final_summary(name)["scores"]
    path = Path("storage", name, "blend", "model.gramtune")
    megabytes = path.stat().st_size / 1e6
    texts = train.text.drop_duplicates().sample(frac=1, random_state=0).tolist()
    student = load(path)
    student_speed = len(texts) / median(timed(student.predict, texts)[0] for _ in range(5))

    # Without the key, the same trials give the teacher. It remembers its latest vectors, so it gets each text once.
    study = Path(f"{name}.toml")
    study.write_text(study.read_text().replace("distil = true", ""))
    gramtune("ensemble", study)
    teacher = load(path)
    teacher.predict(texts[-50:])
    teacher_speed = 1500 / timed(teacher.predict, texts[:1500])[0]

    for metric in metrics:
        splits = [alone["test"], scores["test-teacher"], scores["test"]]
        figures = [f"{split[target][metric]['value']:.3f}" for split in splits]
        yield corpus, metric, *figures, cpu, megabytes, teacher_speed, student_speed, student_speed / teacher_speed


def read(bench, corpus, split):
    return pd.read_csv(next((bench.data / corpus).glob(f"{split}.csv*")), keep_default_na=False)
