"""Rules of the source tree that import-linter cannot state."""

import ast
from pathlib import Path

import pytest

import gramtune
from gramtune.variants.registry import BUILT_IN

SOURCE = Path(gramtune.__file__).parent
CLASS_NAMES = {type(variant).__name__ for variant in BUILT_IN.values()}
TESTING_CALLS = {"isinstance", "issubclass", "startswith", "endswith"}
NAME_PARTS = {part for name in BUILT_IN for part in name.split("-")}


def identifier(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def singles_out_a_variant(node):
    """A variant's name counts wherever it is written, since a constant or a table of names is a branch too."""
    if isinstance(node, ast.Constant):
        return node.value in BUILT_IN
    is_testing_call = isinstance(node, ast.Call) and identifier(node.func) in TESTING_CALLS
    if not is_testing_call and not isinstance(node, ast.Compare | ast.MatchClass | ast.MatchValue):
        return False
    identifiers = {identifier(part) for part in ast.walk(node)}
    strings = {str(part.value).strip("-") for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return bool(identifiers & CLASS_NAMES or (identifiers & {"variant", "name"} and strings & NAME_PARTS))


def offending_lines(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if singles_out_a_variant(node)})


def test_only_the_variants_package_tells_variants_apart():
    modules = [path for path in SOURCE.rglob("*.py") if SOURCE / "variants" not in path.parents]
    assert SOURCE / "ensemble/model.py" in modules
    assert [f"{path}:{line}" for path in modules for line in offending_lines(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    "source",
    [
        "job.variant.name == 'svm'",
        "SLOW = {'word-forest': 10}",
        "variant.name.startswith('word-')",
        "'forest' in variant.name",
        "isinstance(variant, WordForest)",
        "name != Ridge.name",
    ],
)
def test_the_rule_sees_each_way_to_branch(source):
    assert offending_lines(source) == [1]
