"""The variants by name, their search spaces, and which of them suit a table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gramtune.runtime.errors import InputError, quoted, suggestion
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Space
from gramtune.variants.base import Variant
from gramtune.variants.dense import PairVariant
from gramtune.variants.dense_ridge import DenseRidge, PairRidge
from gramtune.variants.dense_svm import DenseSvm, PairSvm
from gramtune.variants.hierarchical_svm import HierarchicalSvm
from gramtune.variants.naive_bayes import NaiveBayes
from gramtune.variants.nb_svm import IndependentNbSvm, NbSvm
from gramtune.variants.ridge import FactoredRidge, PerTextRidge, Ridge
from gramtune.variants.svm import IndependentSvm, Svm
from gramtune.variants.vectors import VectorRidge, VectorSvm
from gramtune.variants.word_forest import WordForest
from gramtune.variants.words import WordLogistic, WordSvm

_BUILT_IN_TYPES: list[type[Variant]] = [
    Ridge, FactoredRidge, PerTextRidge, Svm, IndependentSvm, HierarchicalSvm, NbSvm, IndependentNbSvm, NaiveBayes,
    DenseSvm, DenseRidge, PairSvm, PairRidge, VectorSvm, VectorRidge, WordLogistic, WordForest, WordSvm,
]  # fmt: skip
BUILT_IN = {variant_type.name: variant_type() for variant_type in _BUILT_IN_TYPES}
BLEND = "blend"
"""The name of a study's blend, which stands beside those of its variants."""

REGISTERED: dict[str, Variant] = {}
"""The user's own variants."""


def register(variant: Variant) -> None:
    if not re.fullmatch(r"\w[\w-]*", variant.name) or variant.name in (*BUILT_IN, BLEND):
        raise InputError(
            f"{variant.name!r} cannot name a variant. Use letters, digits and hyphens, and a name that no built-in "
            "variant has."
        )
    REGISTERED[variant.name] = variant


def all_variants() -> dict[str, Variant]:
    return BUILT_IN | REGISTERED


def find_variant(name: str) -> Variant:
    if name not in (variants := all_variants()):
        raise InputError(f"There is no variant {name!r}. {suggestion(name, variants)}")
    return variants[name]


def suitable_variants(data: Data, numeric: bool, adapts: bool = False) -> list[Variant]:
    """The variants to blend on such data, led by the one that does best alone."""
    several = len(data.targets) > 1
    if data.selected:
        types: Sequence[type[Variant]] = [WordLogistic, Svm, NbSvm]
    elif not numeric:
        types = [IndependentSvm, IndependentNbSvm] if several else [Svm, NbSvm]
        if adapts and not data.multilabel:  # It adds little to a blend, but it gains the most from self-training.
            types = [*types, NaiveBayes]
    elif several and data.combine != "sum":
        types = [FactoredRidge]
    else:
        types = [Ridge]
    variants = with_input_variants([BUILT_IN[variant_type.name] for variant_type in types], data)
    if data.has_pairs:
        variants.append(BUILT_IN[PairRidge.name if numeric else PairSvm.name])
    return variants


def with_input_variants(variants: Sequence[Variant], data: Data) -> list[Variant]:
    """The variants, and one each for the word vectors and for the dense inputs, if none of them reads those."""
    numeric = variants[0].numeric
    completed = list(variants)
    if data.word_vectors and not any(variant.reads_word_vectors for variant in variants):
        completed.append(vector_variant(numeric))
    reads_dense_inputs = any(variant.dense_inputs and not isinstance(variant, PairVariant) for variant in variants)
    if data.has_dense_inputs and not reads_dense_inputs:
        completed.append(BUILT_IN[DenseRidge.name if numeric else DenseSvm.name])
    return completed


def vector_variant(numeric: bool) -> Variant:
    return BUILT_IN[VectorRidge.name if numeric else VectorSvm.name]


def space_of(variant: Variant, entries: Mapping[str, Any], siblings: Sequence[Variant]) -> Space:
    """The variant's defaults, overridden by a study file's `[space]` and then by its `[space.<variant>]`.

    `[space]` may also hold the parameters of the `siblings`, which are the file's other variants.
    """
    known = [name for other in (variant, *siblings) for name in other.parameters]
    variants = all_variants()
    tables = {name: entry for name, entry in entries.items() if name in variants and name not in known}
    for name in entries:
        if name not in known and name not in tables:
            raise _unknown_parameter(variant, name, f"space.{name}", [*known, *variants])
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"`space.{name}` names a variant, so it must be a table: [space.{name}].")
        for key in sorted(table.keys() - variants[name].parameters.keys()):
            raise _unknown_parameter(variants[name], key, f"space.{name}.{key}", list(variants[name].parameters))

    space: Space = {}
    for name, parameter in variant.parameters.items():
        if name in tables.get(variant.name, ()):
            space[name] = parameter.read(f"space.{variant.name}.{name}", tables[variant.name][name])
        elif name in entries:
            space[name] = parameter.read(f"space.{name}", entries[name])
        else:
            space[name] = parameter.default
    return space


def _unknown_parameter(variant: Variant, name: str, key: str, known: Sequence[str]) -> InputError:
    owners = [other.name for other in all_variants().values() if name in other.parameters]
    hint = f"It belongs to {quoted(owners, most=3)}; remove it." if owners else suggestion(name, known)
    return InputError(f"`{variant.name}` has no parameter `{key}`. {hint}")
