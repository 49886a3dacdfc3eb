"""Rules of the source tree that import-linter cannot state."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

import gramtune
from gramtune.variants.registry import BUILT_IN
from tests.support import ROOT

SOURCE = Path(gramtune.__file__).parent
CLASS_NAMES = {type(variant).__name__ for variant in BUILT_IN.values()}
MOST_METHODS = 22
TESTING_CALLS = {"isinstance", "issubclass", "startswith", "endswith"}
MAKING_A_MODEL = [
    "variants",
    "solvers",
    "search",
    "training",
    "evaluation",
    "report",
    "plan",
    "study",
    "ngrams.counting",
]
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
    modules.remove(SOURCE / "runtime/file/upgrades.py")  # It records which names the first format had built in.
    assert [f"{path}:{line}" for path in modules for line in offending_lines(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    "source",
    [
        "search.variant.name == 'svm'",
        "SLOW = {'word-forest': 10}",
        "variant.name.startswith('word-')",
        "'forest' in variant.name",
        "isinstance(variant, WordForest)",
        "name != Ridge.name",
    ],
)
def test_the_rule_sees_each_way_to_branch(source):
    assert offending_lines(source) == [1]


def source_nodes():
    """Every node of the source's syntax trees, with the path of its file."""
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path.relative_to(SOURCE), node


def is_packed_assignment(node):
    """Unpacking one value, such as a function's result, is no packed assignment."""
    if not isinstance(node, ast.Assign):
        return False
    if not any(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
        return False
    values = node.value
    if isinstance(values, ast.GeneratorExp | ast.ListComp):
        values = values.generators[0].iter
    return isinstance(values, ast.Tuple | ast.List)


def test_no_assignments_are_packed_into_a_tuple():
    assert [f"{path}:{node.lineno}" for path, node in source_nodes() if is_packed_assignment(node)] == []


@pytest.mark.parametrize(
    ("source", "packed"),
    [
        ("a, b = x, y", True),
        ("[a, self.b] = [x, y]", True),
        ("a, b = (f(x) for x in (p, q))", True),
        ("a, b = f(x)", False),
        ("pair = x, y", False),
    ],
)
def test_the_rule_tells_packing_from_unpacking(source, packed):
    assert is_packed_assignment(ast.parse(source).body[0]) == packed


def method_names(definition):
    """A property counts as a method. Its setter, or an overload, does not count again."""
    return {node.name for node in definition.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


def test_no_class_has_too_many_methods():
    counts = {}
    for path, node in source_nodes():
        if isinstance(node, ast.ClassDef):
            counts[f"{path}:{node.name}"] = len(method_names(node))
    assert max(counts.values()) > 0
    assert {name: count for name, count in counts.items() if count > MOST_METHODS} == {}


def test_no_imports_form_a_circle():
    graph = grimp.build_graph("gramtune", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "gramtune.study.run" in imports["gramtune.functions"]  # It is imported inside a function.
    assert "gramtune.study.export" in imports["gramtune.cli.printing"]  # It is imported under `TYPE_CHECKING`.
    TopologicalSorter(imports).prepare()  # Its error lists the circle.


@pytest.mark.parametrize("name", ["side-columns.blend", "kappa.export"])
def test_a_compact_model_predicts_without_the_code_that_made_it(name):
    script = (
        "import sys, gramtune, pandas\n"
        "gramtune.load(sys.argv[1]).predict(pandas.read_json(sys.argv[2], lines=True))\n"
        "print(*sys.modules)"
    )
    release = ROOT / "tests/fixtures/0.2"
    command = [sys.executable, "-c", script, release / f"models/{name}.gramtune", release / "test.jsonl"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "gramtune.runtime.linear" in modules
    for package in MAKING_A_MODEL:
        assert find_spec(f"gramtune.{package}"), f"{package} is gone, so this test would not see its successor"
        assert f"gramtune.{package}" not in modules
    assert not modules & {"optuna", "sqlalchemy", "matplotlib", "sklearn", "torch"}
