"""The kinds of target, by the names that model files store."""

from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {kind.name: kind for kind in (Regression, Classification, Detection, MultiLabel)}
