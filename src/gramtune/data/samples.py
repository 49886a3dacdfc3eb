"""Small synthetic stand-ins for the papers' corpora, in the real file layouts.

The texts are drawn from made-up words, whose odds depend on the targets, so tuning has something to find.
They say nothing about people or about the papers' results.
"""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramtune.data.readers.germeval import COLUMNS
from gramtune.files import replacing, write_text
from gramtune.metrics.numbers import ranks
from gramtune.runtime.arrays import Array

SELECTED_SHARE = 0.1


class Sample(NamedTuple):
    write: Callable[[Path], None]
    trials: int
    """A budget that ends within about two minutes on two cores."""


class _Language:
    """Words of a stem and an ending, with Zipf frequencies that each hidden trait tilts its own way."""

    _ENDINGS = ("", "en", "er", "ung", "lich", "te")

    def __init__(self, traits: int, seed: int) -> None:
        self.random = np.random.RandomState(seed)
        syllables = [onset + vowel for onset in (*"bdfgklmnr", "sch", "w") for vowel in "aeiouü"]
        self._stems = ["".join(self.random.choice(syllables, self.random.randint(1, 4))) for _ in range(600)]
        self._base = -np.log(np.arange(len(self._stems)) + 4)
        is_tilted = self.random.random_sample((traits, len(self._stems))) < 0.15
        self._tilts = is_tilted * self.random.standard_normal(is_tilted.shape)

    def sentence(self, traits: Array, words: int) -> str:
        odds = np.cumsum(np.exp(self._base + traits @ self._tilts))
        stems = odds.searchsorted(self.random.random_sample(words) * odds[-1]).tolist()
        endings = self.random.randint(len(self._ENDINGS), size=words).tolist()
        text = " ".join(self._stems[stem] + self._ENDINGS[ending] for stem, ending in zip(stems, endings, strict=True))
        return text.capitalize() + "."


def _write_task1(folder: Path) -> None:
    language = _Language(traits=5, seed=1)
    random = language.random
    for split, size in (("train", 240), ("dev", 60), ("test", 60)):
        ids = [f"synthetic-{split}-{number}" for number in range(size)]
        traits = 0.7 * random.standard_normal((size, 1)) + 0.7 * random.standard_normal((size, 5))
        scores = (traits + 0.6 * random.standard_normal((size, 5))) * [1, 1, 1, 0.0036, 1]  # as the real lang_iq
        answers = []
        for student, student_traits in zip(ids, traits, strict=True):
            for row in range(30):
                text = language.sentence(0.22 * student_traits, random.randint(3, 9))
                answers.append((student, row // 2 + 1, row % 2 + 1, f"{student}-{row}", text))
        students = []
        for student, student_scores in zip(ids, scores, strict=True):
            students.append([student, *(f"{score:.6f}" for score in student_scores)])
        ranked = zip(ids, ranks(scores.sum(axis=1)).astype(int), strict=True)
        _write_germeval(folder, "task1", split, answers=answers, students=students, student_ranks=ranked)


def _write_task2(folder: Path) -> None:
    language = _Language(traits=11, seed=2)
    random = language.random
    for split, size in (("train", 1600), ("dev", 200), ("test", 200)):
        texts = []
        labels = []
        for number in range(size):
            motive = random.choice(5, p=[0.35, 0.2, 0.2, 0.17, 0.08])
            level = 0 if motive == 4 else random.choice(5, p=[0.12, 0.2, 0.15, 0.33, 0.2]) + 1
            traits = np.zeros(11)
            traits[[motive, 5 + level]] = 1.5
            uuid = f"synthetic-{split}-{number}"
            pair = ("MALF0"[motive], str(level))
            if split == "train" and number % 400 == 7:  # the flaws of the real labels
                pair = ("\\N", "\\N")
            elif level == 4 and number % 50 == 0:
                pair = (pair[0], "4^")
            texts.append((uuid, language.sentence(traits, random.randint(8, 24))))
            labels.append((uuid, *pair))
        _write_germeval(folder, "task2", split, texts=texts, labels=labels)


def _write_reviews(folder: Path) -> None:
    language = _Language(traits=3, seed=3)
    random = language.random
    for split, size in (("train", 700), ("test", 500)):
        rows = []
        for number in range(size):
            selected = number % 2 == 0
            sick = random.random_sample() < (0.55 if selected else 0.06)
            several = sick and random.random_sample() < 0.45
            text = language.sentence(np.array([1.5 * sick, 1.5 * several, selected]), random.randint(12, 36))
            answers = ["Yes" if flag else "No" for flag in (sick, several, selected)]
            rows.append([f"Synthetic: {text}", *answers])
        _write(folder / f"{split}.csv", ["text", "is_foodborne", "is_multiple", "is_biased"], rows, ",")


def _write_germeval(folder: Path, task: str, split: str, **files: Iterable[Sequence[object]]) -> None:
    for kind, rows in files.items():
        header = [name.removeprefix("official ") for name in COLUMNS[kind]]
        _write(folder / f"{split}_data_sets" / f"psychopred_{task}_{split}_{kind}.tsv", header, rows, "\t")


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows([header, *rows])


SAMPLES = {
    "task1": Sample(_write_task1, 4000),
    "task2": Sample(_write_task2, 100),
    "sick": Sample(_write_reviews, 60),
    "multiple": Sample(_write_reviews, 60),
}


def write_sample(study: str, folder: Path) -> None:
    write_text(folder / "README.txt", "Synthetic data that gramtune made up, in the layout of the real files.\n")
    SAMPLES[study].write(folder)
