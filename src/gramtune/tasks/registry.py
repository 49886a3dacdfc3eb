"""The kinds of target, by the names that model files store."""

from dataclasses import asdict
from typing import Any

from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {kind.name: kind for kind in (Regression, Classification, Detection, MultiLabel)}


def task_to_json(task: Task) -> dict[str, Any]:
    return {"type": task.name} | asdict(task)


def task_from_json(stored: dict[str, Any]) -> Task:
    return TASKS[stored["type"]](**{key: value for key, value in stored.items() if key != "type"})
