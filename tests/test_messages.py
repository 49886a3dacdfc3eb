"""The commands, flags and keys that messages name exist, and a suggested setting works where it is told to go."""

import ast
import re
import shlex
import tomllib
from functools import cache
from pathlib import Path

import pytest
import tomlkit
import typer

import gramtune
from gramtune import cli
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.checks import check_data
from gramtune.studyfile.schema import Data, DataFile, StudyFile
from gramtune.variants.registry import BUILT_IN
from tests.support import table, write_study

COMMANDS = typer.main.get_command(cli.app).commands
DATA_KEYS = {*Data.model_fields, *DataFile.model_fields}
# Arguments and names in Python, keys inside [space], `require` and [[enqueue]], and names that belong to other tools.
OTHER_NAMES = {
    "X", "X_val", "y", "y_val", "sample_weight", "groups", "fit", "callbacks", "pruner", "workers", "target", "model",
    "top", "min_confidence", "register_variant", "to_sklearn", "low", "log", "precision", "variant", "qwk", "failure",
    "postgres", "make_scorer", "greater_is_better", "uniform", "loguniform", "randint", "AutoTokenizer",
    "save_pretrained", "ClassLabel", "cats",
}  # fmt: skip


def collect_strings(node, strings):
    """Docstrings are left out, and each field of an f-string becomes `{}`."""
    if isinstance(node, ast.JoinedStr):
        strings.append("".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values))
    elif isinstance(node, ast.Constant):
        strings.append(str(node.value))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            collect_strings(child, strings)


@cache
def messages():
    """The source's strings of several words, and the commands' help. The report's advice has tests of its own."""
    strings = [command.help for command in COMMANDS.values()]
    source = Path(gramtune.__file__).parent
    for path in source.rglob("*.py"):
        if not path.is_relative_to(source / "report"):
            collect_strings(ast.parse(path.read_text()), strings)
    return [string for string in strings if len(string.split()) >= 3]


def found(pattern):
    matches = {match for message in messages() for match in re.findall(pattern, message)}
    assert matches
    return matches


def flags_of(command):
    return {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}


def test_every_flag_exists():
    flags = set().union(*map(flags_of, COMMANDS.values()))
    assert found(r"(?<![\w-])--[a-z][a-z-]*") - flags == set()


def test_every_command_exists_and_takes_its_flags():
    for verb, arguments in found(r"`gramtune ([a-z]+)([^`]*)`") | found(r"`([a-z]+)( --[^`]*)`"):
        assert set(re.findall(r"--[a-z-]+", arguments)) <= flags_of(COMMANDS[verb]), (verb, arguments)


def test_every_name_in_backticks_exists():
    names = {*DATA_KEYS, *StudyFile.model_fields, *COMMANDS, *BUILT_IN, *OTHER_NAMES}
    for variant in BUILT_IN.values():
        names.update(variant.parameters)
    assert found(r"`([\w-]+)(?: = [^`]*)?`") - names == set()


def test_every_key_is_sent_to_its_own_table():
    assert found(r"`(\w+)[^`]*` under \[data\]") <= DATA_KEYS
    assert found(r"`(\w+)[^`]*`(?: higher)? at the top of") <= set(StudyFile.model_fields)


def warnings_of(study):
    return check_data(make_plan(load_settings(study, Options()))).messages


def paste(study, message):
    """Write the message's first setting into the study file, at the place that the message names."""
    line, place = re.search(r"`(\w+ = [^`]*)` (under \[data\]|at the top)", message).groups()
    text = tomlkit.dumps(tomllib.loads(Path(study).read_text()))  # This gives [data] a header.
    Path(study).write_text(f"{line}\n{text}" if place == "at the top" else text.replace("[data]", f"[data]\n{line}"))


@pytest.mark.parametrize(
    ("columns", "data", "seen"),
    [
        ({"author": [f"a{row // 4}" for row in range(80)]}, {}, "may name a source"),
        ({"created": [f"2024-01-{1 + row // 4:02}" for row in range(80)]}, {}, "looks like a date"),
        ({"answer": ["accept", "accept", "accept", "reject"] * 20}, {}, "an annotator accepted"),
        ({"x": [*range(79), 1e9]}, {"targets": "x"}, "lies far outside"),
        ({"x": range(0, 80_000, 1000)}, {"targets": ["x", "y"], "combine": "sum"}, "very different scales"),
        ({}, {"unlabelled": "train.csv"}, "only checked for a shift"),
    ],
)
def test_a_pasted_setting_ends_its_warning(columns, data, seen):
    variant = "ridge" if "targets" in data else "svm"
    study = write_study(variant, data, train=table().assign(**columns))
    (warning,) = [message for message in warnings_of(study) if seen in message]
    paste(study, warning)
    assert not [message for message in warnings_of(study) if seen in message]


def test_a_regression_is_not_told_to_adapt():
    study = write_study("ridge", {"unlabelled": "train.csv"})
    (warning,) = [message for message in warnings_of(study) if "only checked for a shift" in message]
    assert "adapt" not in warning


def test_the_command_that_best_suggests_runs(command):
    command("run", write_study("ridge", trials=1), "--out", "elsewhere", "--workers", 1)
    words = shlex.split(command("best", "study.toml", "--out", "elsewhere").err.partition("run: ")[2])
    assert "The model to use: elsewhere" in command(*words[words.index("ensemble") :]).out
