"""Test scores and times of blends with encoders, from an empty cache. It needs the extra `embeddings`."""

import numpy as np
import pandas as pd

from benchmarks.cases import CASES, final_score
from benchmarks.measuring import gramtune, print_table, timed
from gramtune.encoders.encoder import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = "FacebookAI/roberta-base"
XLM = "FacebookAI/xlm-roberta-base"
PAIR = ("--text", "first", "--text", "second", "--target", "relatedness")
EMOTIONS = ("--text", "text", "--target", "emotions", "--multilabel")
# The corpus, its rows a class, the encoder, the metric, and the flags of a corpus that is no `Case`.
RUNS = [
    ("emobank", None, MINILM, "pearson", None),
    ("banking77", 10, MINILM, "macro-f1", ("--text", "text", "--target", "category")),
    ("clinc150", 10, MINILM, "macro-f1", ("--text", "text", "--target", "intent")),
    ("emobank", None, ROBERTA, "pearson", None),
    ("semrel", None, None, "spearman", PAIR),
    ("semrel", None, MINILM, "spearman", PAIR),
    ("banking77", None, MINILM, "accuracy", None),
    ("germeval2018-coarse", None, XLM, "macro-pr-f1", None),
    ("germeval2018-fine", None, XLM, "macro-pr-f1", None),
    ("merlin", None, XLM, "spearman", None),
    ("goemotions-28", None, ROBERTA, "macro-f1", EMOTIONS),
]


def run(bench):
    print_table(["texts a CPU second", "gramtune", "`encode`", "ratio"], speeds(bench))
    print_table(["CPU ms for one text", "median", "95th percentile"], one_at_a_time(bench))
    print_table(
        ["corpus", "rows a class", "encoder", "metric", "test score", "CPU s"],
        (measure(bench, f"embedded-{number}", *one) for number, one in enumerate(RUNS)),
    )


def measure(bench, name, corpus, per_class, encoder, metric, flags):
    """Runs share the cache, so the second on the same texts and encoder embeds nothing."""
    embeddings = ["--embeddings", encoder] if encoder else []
    if flags:
        files = {split: next((bench.data / corpus).glob(f"{split}.csv*"), None) for split in ("train", "dev", "test")}
        train = pd.read_csv(files["train"], keep_default_na=False)
        train = train.groupby(flags[-1]).sample(per_class, random_state=0) if per_class else train
        train.to_csv(f"{name}.csv", index=False)
        others = ["--test", files["test"], *(["--dev", files["dev"]] if flags is EMOTIONS else [])]
        init = gramtune("init", f"{name}.csv", *others, *flags, *embeddings, "-o", f"{name}.toml")
    else:
        init = next(case for case in CASES if case.name == corpus).init(bench, name, *embeddings)
    seconds = init.cpu + gramtune("run", f"{name}.toml").cpu
    return corpus, per_class or "all", encoder or "none", metric, f"{final_score(name, metric):.3f}", seconds


def speeds(bench):
    from sentence_transformers import SentenceTransformer

    texts = pd.read_csv(bench.data / "emobank/train.csv.xz").text.dropna().drop_duplicates().tolist()
    for name, count in ((MINILM, 2000), (ROBERTA, 400)):
        functions = Encoder(name, inner=True).embed, SentenceTransformer(name).encode
        for embed in functions:
            embed(texts[-20:])
        ours, theirs = (count / timed(embed, texts[:count])[0] for embed in functions)
        yield name, ours, theirs, ours / theirs


def one_at_a_time(bench):
    """`encode` gets one thread, with which it takes the least CPU time."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    texts = pd.read_csv(bench.data / "banking77/test.csv").text.drop_duplicates().sample(200, random_state=0)
    functions = {"gramtune": Encoder(MINILM, inner=True).embed, "`encode`": SentenceTransformer(MINILM).encode}
    for name, embed in functions.items():
        embed(["a first text"])
        milliseconds = [1000 * timed(embed, [text])[0] for text in texts]
        yield name, *np.percentile(milliseconds, [50, 95])
