"""Spelling out a change that the report suggests, so that its lines and its command work when they are pasted."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from gramtune.plan.settings import Settings
from gramtune.report.step import Change, Instruction
from gramtune.studyfile.loading import locate


def instructions(settings: Settings, change: Change) -> list[Instruction]:
    """What to paste into the study file, table by table, and then what to run."""
    options: dict[str, Any] = dict(change.options)
    if change.needs_new_name:
        options["name"] = _unused_name(settings)
        options["from_study"] = settings.name if change.copies_trials else None
    if _was_run_from_python(settings):
        return [*_edits(change, "the study"), _python_call(change, options)]

    steps = []
    label = settings.label
    path, is_built_in = locate(label)
    if change.edits and is_built_in:
        if settings.sample:
            return [Instruction("This is a built-in study on a synthetic sample, so try that on your own data.")]
        label = f"my-{path.name}"
        options = {"name": settings.name, "data": settings.folder} | options
        copy = shlex.join(["cp", str(path), label])
        steps.append(Instruction("This is a built-in study, so first copy its file:", [copy]))
        path = Path(label)
    steps += _edits(change, str(path))
    command = replace(settings.options, **options).command(change.verb, label, *change.arguments)
    return [*steps, Instruction("Then run:" if steps else "Run:", [command])]


def _edits(change: Change, file: str) -> list[Instruction]:
    """TOML refuses a repeated key or heading, so each sentence says where the lines go and what they replace."""
    steps = []
    for table, lines in change.edits.items():
        if not table:
            place = f"At the very top of {file}"
        elif table == "data":
            place = f"Under `[data]` in {file}"
        else:
            place = f"Under `[{table}]` in {file} (add that heading at the end if it is missing)"
        steps.append(Instruction(f"{place}, add or replace:", lines))
    return steps


def _was_run_from_python(settings: Settings) -> bool:
    """Whether the study has parts that no command line can give, such as a dict of keys or a DataFrame."""
    options = settings.options
    has_own_data = any(split != "test" for split in options.frames)  # `ensemble --test` also gives a test set.
    return settings.label == "STUDY" or has_own_data or any([options.metric, options.sampler, options.pruner])


def _python_call(change: Change, options: dict[str, Any]) -> Instruction:
    if change.verb == "suggest":
        return Instruction("In Python, call `gramtune.suggest` with the study and those texts.")
    arguments = [f"{name}={value!r}" for name, value in options.items() if value is not None and name != "variants"]
    if "--nested" in change.arguments:
        arguments.append("nested=True")
    call = "repeat your call of `gramtune.run`" + (f" with `{', '.join(arguments)}`." if arguments else ".")
    return Instruction(f"Then {call}" if change.edits else f"In Python, {call}")


def _unused_name(settings: Settings) -> str:
    """The study's name with the first number that no folder of outputs has yet."""
    stem = re.sub(r"(-v\d+)?(-sample)?$", "", settings.name, count=1)
    ending = "-sample" if settings.sample else ""
    number = 2
    while (settings.options.out / f"{stem}-v{number}{ending}").exists():
        number += 1
    return f"{stem}-v{number}"
