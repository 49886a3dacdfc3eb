"""Running a recipe through the command line, as a user would, and reading what it wrote."""

import json
import tomllib
from contextlib import chdir
from pathlib import Path

import pandas as pd

from gramtune.study.toml_text import to_toml
from tests.combinations.features import recipe_of
from tests.support import read_tsv

_UNLABELLED_SEED = 1_000_000
_UNLABELLED_ROWS = 100


class Study:
    """One study in a folder of its own. Any exit status but the expected one fails the test, as does any exception.

    Attributes:
        rows: the rows that `where` keeps, by id.
        first_tuned_ids: under `refit`, the rows that the search was run on.
    """

    def __init__(self, command, folder, recipe):
        self.recipe = recipe
        self.folder = Path(folder).resolve()
        self.folder.mkdir()
        self.rows = recipe.table.set_index("id", drop=False)
        if recipe.has("where"):
            self.rows = self.rows[self.rows.answer == "accept"]
        self.first_tuned_ids = set()
        self._command = command

    def command(self, *arguments, status=0):
        with chdir(self.folder):
            return self._command(*arguments, status=status)

    def write(self, name, rows):
        rows.to_csv(self.folder / name, index=False)
        return name

    def init(self, status=0):
        """Write the tables as they are before any refit, and the study file."""
        recipe = self.recipe
        self._write_tables(recipe.table[~recipe.table.is_added] if recipe.has("refit") else recipe.table)
        if "unlabelled.csv" in recipe.flags:
            others = recipe_of(recipe.combination, _UNLABELLED_SEED).table
            self.write("unlabelled.csv", others[recipe.inputs].head(_UNLABELLED_ROWS))
        outcome = self.command("init", "train.csv", "--name", "demo", *recipe.flags, status=status)
        if status == 0:
            path = self.folder / "study.toml"
            path.write_text(to_toml(tomllib.loads(path.read_text()) | recipe.keys))
        return outcome

    def run(self, *refit_flags):
        self.init()
        flags = []
        if self.recipe.has("exact") and self.recipe.has(
            "require"
        ):  # The further variants are too weak to promise much.
            flags = ["--variant", self.file["variants"][0]]
        self.command("run", "study.toml", *flags)
        if self.recipe.has("refit"):
            self.first_tuned_ids = set(self.rows.id[~self.rows.is_added]) - set(self.test_ids)
            self._write_tables(self.recipe.table)
            self.command("refit", "study.toml", *flags, *refit_flags)
        return self

    @property
    def file(self):
        return tomllib.loads((self.folder / "study.toml").read_text())

    @property
    def result(self):
        """The folder of the blend, or else of the first variant's ensemble."""
        return self.folder / "storage" / "demo" / ("blend" if self.file["blend"] else self.file["variants"][0])

    @property
    def model(self):
        return self.result / "model.gramtune"

    @property
    def summary(self):
        return json.loads((self.result / "summary.json").read_text())

    @property
    def test_ids(self):
        return list(self.output("predictions.tsv").index)

    def output(self, name):
        return read_tsv(self.result / name).set_index("id")

    def trial_scores(self):
        return pd.read_csv(self.result / "trials.csv").filter(regex=r"^score$|^fold_").to_numpy()

    def predict(self, rows):
        """What `gramtune predict` says of these rows' inputs, by id."""
        flags = ["--probabilities"] if self.recipe.classes else []
        source = self.write("inputs.csv", rows[["id", *self.recipe.inputs]])
        self.command("predict", self.model, source, "-o", "predicted.tsv", *flags)
        return read_tsv(self.folder / "predicted.tsv").set_index("id")

    def evaluate(self, rows):
        """What `gramtune evaluate` says of these rows: the scores by target, and the outcomes of `require`."""
        scores = json.loads(self.command("evaluate", self.model, self.write("labelled.csv", rows), "--json").out)
        outcomes = []
        for by_metric in scores.values():
            outcomes += by_metric.pop("require", [])
        return scores, outcomes

    def _write_tables(self, table):
        if self.recipe.combination["test"] == "file":
            self.write("test.csv", table[table.part == "test"])
            table = table[table.part == "train"]
        self.write("train.csv", table.sample(frac=1, random_state=0))  # The rows are in no order of date or author.
