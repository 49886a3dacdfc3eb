"""What rewriting the test texts does to the default model and to a ten-line script."""

import random
import re
import string
import unicodedata
import warnings

import pandas as pd
from sklearn.metrics import f1_score

import gramtune
from benchmarks.few_rows import read, script
from benchmarks.measuring import print_table

CORPORA = ("banking77", "crisislex", "germeval2018", "wisesight")
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff\xad"


def in_other_forms(text):
    """Full-width ASCII, separate accents, and the Thai vowel AM in two parts."""
    return unicodedata.normalize("NFKD", text).translate(FULL_WIDTH)


def with_invisible_characters(text):
    generator = random.Random(text)
    return "".join(character + generator.choice(INVISIBLE) * (generator.random() < 0.2) for character in text)


def with_other_links_and_handles(text):
    name = "".join(random.Random(text).choices(string.ascii_letters, k=8))
    text = re.sub(r"https?://[\w./?=&%#-]*[\w/]", f"https://t.co/{name}", text, flags=re.ASCII)
    return re.sub(r"(?<!\w)@\w+", f"@{name}", text, flags=re.ASCII)


REWRITES = {
    "capitals": str.upper,
    "lower case": str.lower,
    "title case": str.title,
    "other forms": in_other_forms,
    "invisible characters": with_invisible_characters,
    "other links and handles": with_other_links_and_handles,
}


def tables(data, corpus):
    if corpus == "wisesight":
        return [pd.read_csv(data / corpus / f"{split}.csv.xz", keep_default_na=False) for split in ("train", "test")]
    return read(data, corpus)


def run(bench):
    rows = []
    for corpus in CORPORA:
        train, test = tables(bench.data, corpus)
        trials = None
        if bench.quick:
            train = train.sample(3000, random_state=0)
            test = test.sample(frac=1, random_state=0)[:1500]
            trials = 1
        for name, model in (("gramtune", gramtune.TextClassifier(trials, n_jobs=1)), ("the script", script())):
            scores = []
            with warnings.catch_warnings(action="ignore"):
                model.fit(train.text, train.label)
                for rewrite in (str, *REWRITES.values()):
                    scores.append(f1_score(test.label, model.predict(test.text.map(rewrite)), average="macro"))
            changes = [f"{score - scores[0]:+.3f}" for score in scores[1:]]
            rows.append((corpus, name, f"{scores[0]:.3f}", *changes))
    print_table(["macro-F1", "model", "as written", *REWRITES], rows)
