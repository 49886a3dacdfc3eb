"""The synthetic table from which every combination starts."""

import numpy as np
import pandas as pd

from tests.support import WORDS

ROWS = 480
_ROWS_OF_AN_AUTHOR = 3
_TOPIC_WORDS = WORDS[:12].reshape(3, 4)
_TONE_WORDS = WORDS[15:23].reshape(2, 4)
_FILLER_WORDS = WORDS[30:]


class Recipe:
    """A table and what `gramtune init` is told about it. Each feature adds its columns and flags.

    Attributes:
        truth: each row's topic (of three) and tone (of two), which the targets are made from.
        shown: the topic and tone that the inputs are made from. Under `noise` they are unrelated to the `truth`.
        keys: top-level keys of the study file that `init` has no flag for.
        classes: the labels of each target that has any.
    """

    def __init__(self, combination, seed, noise):
        self.combination = combination
        self.random = np.random.RandomState([seed, noise])
        self.authors = np.arange(ROWS) // _ROWS_OF_AN_AUTHOR
        self.truth = self._topics_and_tones()
        if self.has("group"):
            self.truth = self.truth[:, self.authors]
        self.shown = self._topics_and_tones() if noise else self.truth
        self.table = pd.DataFrame({"id": [f"row{row:03}" for row in range(ROWS)], "text": self.texts()})
        self.flags = ["--text", "text"]
        self.keys = {"trials": 2}
        if not self.has("fold"):
            self.keys["folds"] = 3
        self.inputs = ["text"]
        self.targets = []
        self.classes = {}

    def has(self, feature):
        return self.combination[feature] != "no"

    def texts(self):
        """A new text for each row. One in ten does not give its topic away, so that no model is perfect."""
        topic, tone = self.shown
        topic_words = _TOPIC_WORDS[topic[:, None], self.random.randint(4, size=(ROWS, 2))]
        is_vague = self.random.random_sample(ROWS) < 0.1
        topic_words[is_vague] = self.random.choice(_FILLER_WORDS, (is_vague.sum(), 2))
        tone_words = _TONE_WORDS[tone, self.random.randint(4, size=ROWS)]
        filler_words = self.random.choice(_FILLER_WORDS, (ROWS, 3))
        return list(map(" ".join, np.column_stack([topic_words, tone_words, filler_words])))

    def add_input(self, name, values):
        self.table[name] = values
        self.inputs.append(name)

    def add_labels(self, name, codes, labels):
        self._add_target(name, np.array(labels)[codes.astype(int)])
        self.classes[name] = labels

    def add_label_sets(self, name, marks):
        """`marks` has each label's mask of the rows."""
        labels = np.array(list(marks))
        self._add_target(name, [",".join(labels[row]) for row in np.column_stack(list(marks.values()))])
        self.classes[name] = list(marks)
        # A table that happens to end in empty sets would make `init` take them for rows that nobody has annotated.
        self.flags += ["--multilabel", "--missing", "error"]

    def add_numbers(self, name, means):
        self._add_target(name, self.random.normal(means, 2).round(2))

    def _add_target(self, name, values):
        self.table[name] = values
        self.targets.append(name)
        self.flags += ["--target", name]

    def _topics_and_tones(self):
        return np.array([self.random.choice(3, ROWS, p=[0.3, 0.45, 0.25]), self.random.choice(2, ROWS, p=[0.6, 0.4])])
