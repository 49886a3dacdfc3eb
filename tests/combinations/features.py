"""The features that are combined, and what each does to a study's table and flags.

To add a feature, write one function with `@feature(...)`. The first of its values is the one that leaves it off. If
gramtune refuses or ignores the feature beside another, list that pair in `CONFLICTS`.
"""

from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.combinations.tables import ROWS, Recipe
from tests.tiny_vectors import build_tiny_vectors


class Feature(NamedTuple):
    values: tuple[str, ...]
    apply: Callable[[Recipe, str], None]


FEATURES: dict[str, Feature] = {}
NUMERIC_TARGETS = ("number", "numbers", "sum")


def feature(*values):
    """Register a function that changes a `Recipe` for the value that was drawn. It is not called for "no"."""

    def register(function):
        FEATURES[function.__name__] = Feature(values, function)
        return function

    return register


def recipe_of(combination, seed, noise=False):
    """The table and the flags of a combination. With `noise`, no input tells anything of the targets."""
    recipe = Recipe(combination, seed, noise)
    for name, value in combination.items():
        if value != "no":
            FEATURES[name].apply(recipe, value)
    return recipe


@feature("binary", "classes", "several", "hierarchy", "sets", "ordered", *NUMERIC_TARGETS)
def target(recipe, kind):
    topic, tone = recipe.truth
    if kind == "binary":
        recipe.add_labels("label", topic == 0, ["ok", "fraud"])  # The rarer class is not the later in the alphabet.
    elif kind == "sets":
        recipe.add_label_sets("tags", {"card": topic == 0, "loan": topic == 1, "urgent": tone == 1})
    elif kind == "ordered":
        recipe.add_labels("grade", topic, ["low", "mid", "high"])
        recipe.flags += ["--order", "low", "mid", "high", "--metric", "qwk"]
    elif kind in NUMERIC_TARGETS:
        recipe.add_numbers("size", 10 * topic)
    else:
        recipe.add_labels("team", topic, ["card", "loan", "shop"])

    if kind == "several":
        recipe.add_labels("mood", tone, ["calm", "angry"])
    elif kind == "hierarchy":
        recipe.add_labels("desk", 2 * topic + tone, ["card1", "card2", "loan1", "loan2", "shop1", "shop2"])
        recipe.flags += ["--variant", "svm-hierarchical"]
    elif kind in ("numbers", "sum"):
        recipe.add_numbers("heat", 10 * tone)
        recipe.flags += ["--combine", "sum" if kind == "sum" else "none"]


@feature("holdout", "file", "split")
def test(recipe, source):
    if source == "holdout":
        recipe.flags += ["--holdout", "0.25"]
        return
    recipe.table["part"] = np.where(np.arange(ROWS) < 0.75 * ROWS, "train", "test")
    recipe.flags += ["--test", "test.csv"] if source == "file" else ["--split", "part"]


@feature("no", "yes")
def exact(recipe, _):
    """Each variant's ensemble of exact models, in place of the blend. It takes the better half of its trials."""
    recipe.keys |= {"blend": False, "trials": 4, "ensemble": 2}


@feature("no", "yes")
def group(recipe, _):
    """An author's rows have the same labels and the same pet word, so a model could recognise the author."""
    pet_words = np.array(list(map("".join, recipe.random.choice(list(ascii_lowercase), (ROWS, 12)))))
    recipe.table["text"] += " " + pet_words[recipe.authors]
    recipe.table["author"] = [f"author{number}" for number in recipe.authors]
    recipe.flags += ["--group", "author"]


@feature("no", "yes")
def date(recipe, _):
    """Some authors write on two days, and so on both sides of a cut in time."""
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((np.arange(ROWS) + 1) // 8, unit="D")
    recipe.table["day"] = days.strftime("%Y-%m-%d")
    recipe.flags += ["--date", "day"]


@feature("no", "yes")
def fold(recipe, _):
    recipe.table["fold"] = recipe.authors % 3
    recipe.flags += ["--fold", "fold"]


@feature("no", "uneven", "zeros")
def weight(recipe, kind):
    weights = recipe.random.uniform(1, 4, ROWS).round(2)
    if kind == "zeros":
        weights[recipe.random.random_sample(ROWS) < 0.15] = 0
    recipe.table["weight"] = weights
    recipe.flags += ["--weight", "weight"]


@feature("no", "yes")
def picked_by(recipe, _):
    """A model has picked some of the training rows, most of them of one topic."""
    topic, _ = recipe.truth
    is_picked = recipe.random.random_sample(ROWS) < np.where(topic == 0, 0.3, 0.1)
    if "part" in recipe.table:
        is_picked &= recipe.table.part == "train"
    others = recipe.random.choice(["random", ""], ROWS)
    if recipe.combination["target"] == "sets":  # In a batch, a row with an empty cell would still wait for its labels.
        is_picked &= recipe.table.tags != ""
        others[:] = ""
    recipe.table["picked_by"] = np.where(is_picked, "model", others)


@feature("no", "recall", "precision")
def require(recipe, metric):
    """Groups, dates and picks leave few independent rows to promise anything by, so they get a lower level."""
    has_few_rows = recipe.has("group") or recipe.has("date") or recipe.has("picked_by")
    recipe.flags += ["--require", f"{metric}={0.6 if has_few_rows else 0.9}"]
    if metric == "recall" and recipe.combination["target"] in ("classes", "ordered"):
        (labels,) = recipe.classes.values()
        recipe.flags += ["--positive", labels[0]]


@feature("no", "test", "unlabelled")
def adapt(recipe, texts):
    recipe.flags += ["--adapt", "iterative"]
    if texts == "unlabelled":
        recipe.flags += ["--unlabelled", "unlabelled.csv"]


@feature("no", "yes")
def pairs(recipe, _):
    recipe.add_input("reply", recipe.texts())
    recipe.flags += ["--text", "reply"]


@feature("no", "yes")
def side_columns(recipe, _):
    """A number and a category, both with empty cells."""
    topic, tone = recipe.shown
    is_empty = recipe.random.random_sample((2, ROWS)) < 0.1
    amounts = (topic + recipe.random.normal(0, 1, ROWS)).round(2)
    plans = np.array(["free", "paid", "trial"])[tone + recipe.random.randint(2, size=ROWS)]
    recipe.add_input("amount", np.where(is_empty[0], np.nan, amounts))
    recipe.add_input("plan", np.where(is_empty[1], "", plans))
    recipe.flags += ["--features", "amount", "plan"]


@feature("no", "yes")
def word_vectors(recipe, _):
    recipe.flags += ["--word-vectors", build_tiny_vectors(Path("vectors").resolve())]


@feature("no", "yes")
def where(recipe, _):
    """The rejected rows have other rows' labels."""
    is_rejected = recipe.random.random_sample(ROWS) < 0.1
    for name in recipe.targets:
        recipe.table.loc[is_rejected, name] = recipe.random.permutation(recipe.table[name])[is_rejected]
    recipe.table["answer"] = np.where(is_rejected, "reject", "accept")
    recipe.flags += ["--where", "answer=accept"]


@feature("no", "yes")
def refit(recipe, _):
    """The study is first run without a fifth of the authors."""
    recipe.table["is_added"] = recipe.authors % 5 == 4


class Conflict(NamedTuple):
    """Two values that do not go together, and a part of the refusal or the warning that says so."""

    pair: dict[str, str]
    message: str
    is_refused: bool = True


CONFLICTS = [
    Conflict({"date": "yes", "fold": "yes"}, "`fold`"),
    Conflict({"target": "hierarchy", "require": "recall"}, "`positive`"),
]
for _kind in NUMERIC_TARGETS:
    for _metric in ("recall", "precision"):
        CONFLICTS.append(Conflict({"target": _kind, "require": _metric}, "`require`"))
    for _texts in ("test", "unlabelled"):
        CONFLICTS.append(Conflict({"target": _kind, "adapt": _texts}, "ignores it", is_refused=False))
