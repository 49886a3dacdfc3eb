"""Hyperparameter studies of linear text models.

The names in `__all__` are the public interface; every submodule is private. They are imported on first use,
so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gramtune.api.estimators import NgramRidge, NgramSVC
    from gramtune.api.model import load
    from gramtune.api.public import objective, register_variant, run
    from gramtune.api.study_estimators import TextClassifier, TextRegressor
    from gramtune.errors import GramtuneError

__all__ = [
    "GramtuneError",
    "NgramRidge",
    "NgramSVC",
    "TextClassifier",
    "TextRegressor",
    "load",
    "objective",
    "register_variant",
    "run",
]
_MODULES = {
    "GramtuneError": "errors",
    "NgramRidge": "api.estimators",
    "NgramSVC": "api.estimators",
    "TextClassifier": "api.study_estimators",
    "TextRegressor": "api.study_estimators",
    "load": "api.model",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gramtune")
    if name not in __all__:
        raise AttributeError(f"module 'gramtune' has no attribute {name!r}")
    return getattr(import_module(f"gramtune.{_MODULES.get(name, 'api.public')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
