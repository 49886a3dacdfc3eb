"""Predict with a gramtune model, using numpy alone: `load("model.gramtune").predict(texts)`.

These modules import only numpy, the standard library and, by relative imports, each other. gramtune predicts with
them, and the same files are installed by themselves as `gramtune_runtime`. The names in `__all__` are its interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import GramtuneError, GramtuneWarning

if TYPE_CHECKING:
    from .model import Model, load

__all__ = ["GramtuneError", "GramtuneWarning", "Model", "load"]


def __getattr__(name: str) -> Any:
    """Import numpy only on first use, so that gramtune's command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".model", __name__), name)
