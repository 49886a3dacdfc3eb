"""Features that work alone must also be right together. docs/architecture.md says how to run and extend this suite."""

import os
import zlib

import pytest

from tests.combinations import checks
from tests.combinations.drawing import covering_array, drawn, pairs_in, possible_pairs, title, with_defaults
from tests.combinations.features import CONFLICTS, FEATURES, recipe_of
from tests.combinations.studies import Study

pytestmark = pytest.mark.usefixtures("light_runs")

QUICK = [
    {"target": "binary", "group": "yes", "weight": "zeros", "require": "recall", "refit": "yes"},
    {"target": "classes", "test": "file", "require": "precision", "adapt": "test", "where": "yes"},
    {"target": "number", "date": "yes", "weight": "uneven", "pairs": "yes", "side_columns": "yes", "picked_by": "yes"},
]
COVERING = covering_array()


def _cases():
    drawn_count = int(os.environ.get("GRAMTUNE_COMBINATIONS", "0"))
    if drawn_count:
        return [pytest.param(drawn(seed), id=f"{seed:03}-{title(drawn(seed))}") for seed in range(drawn_count)]
    cases = [pytest.param(combination, id=title(combination)) for combination in map(with_defaults, QUICK)]
    return cases + [
        pytest.param(combination, id=title(combination), marks=pytest.mark.slow) for combination in COVERING
    ]


@pytest.mark.parametrize("combination", _cases())
def test_combination(combination, command):
    seed = zlib.crc32(title(combination).encode())  # A feature that is added later leaves this table as it is.
    # Without a blend, a refit judges every variant's model, and one of the weak ones may be worse by chance.
    refit_flags = ["--force"] if combination["exact"] == "yes" else []
    study = Study(command, "signal", recipe_of(combination, seed)).run(*refit_flags)
    checks.check_rows_are_divided_rightly(study)
    checks.check_commands_agree(study)
    checks.check_runtime_agrees(study)
    checks.check_a_batch_is_new_to_the_study(study)
    checks.check_signal_is_learnt(study)
    checks.check_what_must_not_matter(study, command, seed)
    checks.check_noise_scores_at_chance(study, command, seed)


@pytest.mark.parametrize("conflict", CONFLICTS, ids=lambda conflict: title(conflict.pair))
def test_a_conflict_is_named_before_any_search(conflict, command):
    study = Study(command, "conflict", recipe_of(with_defaults(conflict.pair), seed=0))
    assert conflict.message in study.init(status=2 if conflict.is_refused else 0).err


def test_every_pair_of_features_meets_or_is_a_conflict():
    covered = set().union(*map(pairs_in, COVERING))
    assert covered == set(possible_pairs())
    sizes = [len(feature.values) for feature in FEATURES.values()]
    all_pairs = (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
    assert len(covered) + len(CONFLICTS) == all_pairs
