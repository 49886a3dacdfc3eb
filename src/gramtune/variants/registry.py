"""The variants by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from gramtune.errors import InputError, quoted, suggestion
from gramtune.studyfile.space import Space
from gramtune.variants.contract import Variant
from gramtune.variants.ridge import FactoredRidge, PerTextRidge, Ridge
from gramtune.variants.svm import HierarchicalSvm, IndependentSvm, Svm
from gramtune.variants.words import WordForest, WordLogistic, WordSvm

BUILT_IN: tuple[Variant, ...] = (
    Ridge(),
    FactoredRidge(),
    PerTextRidge(),
    Svm(),
    IndependentSvm(),
    HierarchicalSvm(),
    WordLogistic(),
    WordForest(),
    WordSvm(),
)
VARIANTS = {variant.name: variant for variant in BUILT_IN}


def find_variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise InputError(f"There is no variant {name!r}. {suggestion(name, VARIANTS)}")
    return VARIANTS[name]


def suitable_variant(numeric: bool, targets: int, summed: bool, biased: bool) -> Variant:
    """The first variant to try on such data."""
    if biased:
        return VARIANTS[WordLogistic.name]
    if numeric:
        return VARIANTS[Ridge.name if targets == 1 or summed else FactoredRidge.name]
    return VARIANTS[Svm.name if targets == 1 else IndependentSvm.name]


def space_of(variant: Variant, entries: Mapping[str, Any], siblings: Sequence[Variant]) -> Space:
    """The variant's default space under a study file's `[space]`, which may also serve the file's other variants."""
    known = [name for other in (variant, *siblings) for name in other.parameters]
    for name in entries:
        if name not in known:
            owners = [other.name for other in VARIANTS.values() if name in other.parameters]
            cure = f"It belongs to {quoted(owners, most=3)}; remove it." if owners else suggestion(name, known)
            raise InputError(f"`{variant.name}` has no parameter `space.{name}`. {cure}")
    return {
        name: parameter.read(f"space.{name}", entries[name]) if name in entries else parameter.default
        for name, parameter in variant.parameters.items()
    }
