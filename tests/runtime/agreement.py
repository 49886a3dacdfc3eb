"""Holding the runtime's answers to those of `gramtune.load`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gramtune
from gramtune import runtime


def copy_runtime(folder):
    """Put the runtime's files in the folder, under the name that they are installed with."""
    source = Path(runtime.__file__).parent
    shutil.copytree(source, Path(folder, "gramtune_runtime"), ignore=shutil.ignore_patterns("__pycache__"))


def served(model, rows):
    """All that the runtime's model says of the rows."""
    probabilities = {name: model.predict_proba(rows, name).tolist() for name, labels in model.classes.items() if labels}
    return {
        "classes": model.classes,
        "info": model.info,
        "answers": model.predict(rows),
        "probabilities": probabilities,
    }


def assert_as_gramtune(found, path, rows):
    """`found` is what `served` gave."""
    model = gramtune.load(path)
    table = model.predict(rows)
    assert list(found["classes"].items()) == list(model.classes.items())
    assert found["info"] == model.info
    by_target = [found["answers"]] if len(model.classes) == 1 else zip(*found["answers"], strict=True)
    for (name, labels), answers in zip(model.classes.items(), by_target, strict=True):
        column = table[f"predicted_{name}"]
        expected = column.astype(object).where(column.notna(), None).tolist()
        assert list(answers) == (expected if labels else pytest.approx(expected, rel=0, abs=1e-9)), (path, name)
        if labels:
            probabilities = model.predict_proba(rows, name)
            assert list(probabilities) == labels
            np.testing.assert_allclose(found["probabilities"][name], probabilities, rtol=0, atol=1e-9)


def assert_runtime_agrees(path, rows):
    assert_as_gramtune(served(runtime.load(path), rows), path, rows)
