"""One variant under one cross-validation, and the names of its Optuna studies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gramtune.search.definition import define
from gramtune.tasks.base import TuningTarget
from gramtune.variants.base import Variant
from gramtune.variants.cross_validation import CrossValidation


@dataclass(frozen=True)
class VariantSearch:
    """`name` is the study's, with which the names of the Optuna studies begin."""

    name: str
    variant: Variant
    cv: CrossValidation
    synthetic: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def definition(self) -> dict[str, Any]:
        return define(self.variant, self.cv)

    @property
    def study_names(self) -> dict[TuningTarget, str]:
        prefix = f"{self.name}/{self.variant.name}"
        return {target: f"{prefix}/{target.suffix}" if target.suffix else prefix for target in self.cv.targets}


def inner_name(name: str, fold: int) -> str:
    """The name of the nested search that leaves `fold` out."""
    return f"{name}.nested-{fold}"
