"""Test scores and times of blends with sentence embeddings, from an empty cache. It needs the extra `embeddings`."""

from benchmarks.cases import CASES, final_score
from benchmarks.measuring import gramtune, print_table

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
STUDY_FILES = {"banking77": "accuracy", "goemotions-28": "macro-f1"}


def run(bench):
    rows = []
    for case in (case for case in CASES if case.name in ("germeval2018-coarse", "merlin")):
        seconds = case.init_and_run(bench, name := f"{case.name}-embeddings", "--embeddings", MULTILINGUAL)
        rows.append((case.title, final_score(name, case.metric), seconds))
    for corpus, metric in STUDY_FILES.items():
        usage = gramtune("run", bench.study_file(corpus), "--name", name := f"{corpus}-embeddings")
        rows.append((f"{corpus}, `{metric}`", final_score(name, metric), usage.wall))
    print_table(["with embeddings", "test score", "seconds"], rows)
