"""The speed and the memory of `gramtune_runtime`, beside the stock pipeline and the full package."""

import subprocess
import sys
from pathlib import Path
from statistics import median

import pandas as pd

import gramtune as package
from benchmarks.blend import ROUNDS, texts_per_second
from benchmarks.cases import CASES
from benchmarks.measuring import print_table, timed
from gramtune import runtime
from tests.runtime.agreement import copy_runtime

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
WORD_VECTORS = {"banking77": ENGLISH, "germeval2018-fine": MULTILINGUAL, "crisislex": ENGLISH, "merlin": MULTILINGUAL}
MOST_TEXTS = 2000
FIRST_ANSWER = """
import re, sys, time, gramtune_runtime
gramtune_runtime.load(sys.argv[1]).predict(["The printer is on fire"])
print(time.thread_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run(bench):
    if not Path("gramtune_runtime").exists():
        copy_runtime(Path())
    rows = []
    for case in CASES:
        if case.name in WORD_VECTORS:
            rows.append(measure(bench, case, case.name))
            rows.append(measure(bench, case, f"{case.name}-vectors", "--word-vectors", WORD_VECTORS[case.name]))
    header = ["", "characters a text", "first answer, CPU s", "MB", "one text, ms", "texts a CPU second"]
    print_table([*header, "`gramtune.load`'s", "`to_sklearn()`'s"], rows)


def measure(bench, case, name, *flags):
    path = Path("storage", name, "blend", "model.gramtune")
    if not path.exists():
        case.init_and_run(bench, name, *flags)
    texts = pd.read_csv(f"{name}-test.csv", keep_default_na=False).text.tolist()[:MOST_TEXTS]
    model = runtime.load(path)
    full_model = package.load(path)
    one_text = median(timed(model.predict, text)[0] for text in texts)
    if flags:  # The runtime keeps the cuts of recent words, so each round gets a new model.
        new_models = [runtime.load(path) for _ in range(ROUNDS)]
        speeds = [*texts_per_second(texts, lambda batch: new_models.pop().predict(batch), full_model.predict), ""]
    else:
        speeds = texts_per_second(texts, model.predict, full_model.predict, full_model.to_sklearn().predict)
    seconds, megabytes = min(first_answer(path) for _ in range(5))
    return name, sum(map(len, texts)) / len(texts), seconds, megabytes, 1000 * one_text, *speeds


def first_answer(path):
    """The CPU seconds, and the most memory, of a new process that gives one answer."""
    seconds, kibibytes = subprocess.check_output([sys.executable, "-E", "-c", FIRST_ANSWER, path]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6
