"""Hyperparameter studies of linear text models.

The names in `__all__` are the public interface; every submodule is private. They are imported on first use,
so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gramtune.estimators.blend import TextClassifier, TextRegressor
    from gramtune.estimators.ngram import NgramRidge, NgramSVC
    from gramtune.functions import objective, refit, register_variant, run, suggest
    from gramtune.inference.model import load
    from gramtune.runtime.errors import GramtuneError

__all__ = [
    "GramtuneError",
    "NgramRidge",
    "NgramSVC",
    "TextClassifier",
    "TextRegressor",
    "load",
    "objective",
    "refit",
    "register_variant",
    "run",
    "suggest",
]
_MODULES = {
    "GramtuneError": "runtime.errors",
    "NgramRidge": "estimators.ngram",
    "NgramSVC": "estimators.ngram",
    "TextClassifier": "estimators.blend",
    "TextRegressor": "estimators.blend",
    "load": "inference.model",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gramtune")
    if name not in __all__:
        raise AttributeError(f"module 'gramtune' has no attribute {name!r}")
    return getattr(import_module(f"gramtune.{_MODULES.get(name, 'functions')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
