"""A word that only one text has is in no model file, and in no hidden file."""

import io
import json
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.export import ExportOptions, export_study
from gramtune.study.run import run
from gramtune.variants.base import Adapts
from gramtune.variants.registry import BUILT_IN
from tests.support import DATA_KEYS, rich_table

pytestmark = pytest.mark.usefixtures("light_runs")
# No other text has these scripts, so two letters in a row give a word away.
IN_TRAIN = "ქზჯხღწ"
IN_TEST = "ֆքջճծղ"
SPACES = {"char_ngrams": 3, "word_ngrams": 2, "max_df": 1.0, "trees": 3}


def spellings(letters):
    """As text, as JSON escapes it, and as an array of code points."""
    codes = [np.array(list(map(ord, letters)), kind).tobytes() for kind in ("u2", "u4", "u8", "f4", "f8")]
    return [letters.encode(), json.dumps(letters)[1:-1].encode(), *codes]


def holds(content, word):
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return any(holds(name.encode(), word) or holds(archive.read(name), word) for name in archive.namelist())
    return any(spelling in content for pair in pairwise(word) for spelling in spellings("".join(pair)))


def files_with(word):
    files = (path for path in Path("storage").rglob("*") if path.is_file())
    return {path.relative_to("storage").as_posix() for path in files if holds(path.read_bytes(), word)}


def with_word(frame, word):
    """The word's row contradicts its text, so that it is among the mistakes that a report shows."""
    row = frame.index[frame.found == "Yes"][0]
    other = frame.index[frame.found == "No"][0]
    frame.loc[row, ["text", "x"]] = f"{word} {frame.text[other]} {word}", 9.0
    frame.at[row, "vector"] = frame.vector[other]
    return frame


def finished(variants, data, **keys):
    space = {key: value for key, value in SPACES.items() if any(key in BUILT_IN[one].parameters for one in variants)}
    keys |= {"name": "demo", "variants": variants, "trials": 1, "folds": 2, "space": space}
    frames = {"train": with_word(rich_table(60), IN_TRAIN), "test": with_word(rich_table(20, 1), IN_TEST)}
    data = data | {"text": "text"} | ({"vectors": "vector"} if any("dense" in name for name in variants) else {})
    options = Options(workers=1, frames=frames)
    run(load_settings(keys | {"data": data}, options))
    return load_settings(keys | {"data": data}, options)


def family(name):
    return "ridge" if BUILT_IN[name].numeric else "word" if name.startswith("word") else "svm"


@pytest.mark.slow
@pytest.mark.parametrize("adapt", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", DATA_KEYS)
def test_an_exact_ensemble_keeps_the_word_in_its_training_data_alone(kind, adapt):
    names = [name for name in BUILT_IN if family(name) == kind and not name.startswith(("pair", "vector"))]
    finished(names, DATA_KEYS[kind], adapt=adapt)
    assert {path.parent.name for path in Path("storage/demo").glob("*/model.gramtune")} == set(names)
    assert len(list(Path("storage/demo").glob("*/.*"))) >= 2 * len(names)

    kept = {f"demo/{name}/training-data.zip" for name in names if "dense" not in name}
    assert files_with(IN_TRAIN) - {f"demo/{name}/suspects.tsv" for name in names} == kept
    adapted = {f"demo/{name}/training-data.zip" for name in names if adapt and isinstance(BUILT_IN[name], Adapts)}
    quoting = {"demo/report.html", *(f"demo/{name}/errors.tsv" for name in names)}
    found = files_with(IN_TEST)
    assert found - quoting == adapted
    assert found & quoting


@pytest.mark.parametrize(
    ("variants", "data", "keys"),
    [
        (["ridge", "dense-ridge"], DATA_KEYS["ridge"], {}),
        (["svm", "nb-svm", "dense-svm"], DATA_KEYS["svm"], {"adapt": True}),
        (["word-logistic", "svm"], DATA_KEYS["word"], {}),
    ],
)
def test_without_quotes_no_file_of_a_blend_holds_the_word(variants, data, keys):
    export_study(finished(variants, data, blend=True, quote_texts=False, **keys), None, ExportOptions(embeddings=False))
    assert len(list(Path("storage").rglob("*.gramtune"))) == 2
    assert files_with(IN_TRAIN) == files_with(IN_TEST) == set()


def test_a_blend_with_a_forest_keeps_the_word_in_its_training_data_alone():
    finished(["word-forest"], DATA_KEYS["word"], blend=True)
    assert files_with(IN_TRAIN) == {"demo/blend/training-data.zip", "demo/blend/suspects.tsv"}
    assert files_with(IN_TEST) <= {"demo/blend/errors.tsv", "demo/report.html"}
