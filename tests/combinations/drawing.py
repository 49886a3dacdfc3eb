"""Choosing combinations: at random, or so that every pair of features meets. A combination is a dict by feature."""

import random
from itertools import combinations, product

from tests.combinations.features import CONFLICTS, FEATURES

_CANDIDATES = 30


def with_defaults(values):
    """The combination of these values, with every other feature off."""
    return {name: values.get(name, feature.values[0]) for name, feature in FEATURES.items()}


def title(combination):
    """A test's id, which lists the features that are on."""
    return "-".join(
        name if value == "yes" else f"{name}_{value}" for name, value in combination.items() if value != "no"
    )


def has_conflict(values):
    return any(conflict.pair.items() <= values.items() for conflict in CONFLICTS)


def drawn(seed):
    """A random combination without a conflict."""
    generator = random.Random(seed)
    combination = {}
    for name, feature in FEATURES.items():
        combination[name] = generator.choice(_allowed_values(combination, name, feature))
    return combination


def pairs_in(values):
    return {frozenset(pair) for pair in combinations(values.items(), 2)}


def possible_pairs():
    """Every two values of different features, apart from the conflicts."""
    pairs = []
    for first, second in combinations(FEATURES, 2):
        for first_value, second_value in product(FEATURES[first].values, FEATURES[second].values):
            pair = {first: first_value, second: second_value}
            if not has_conflict(pair):
                pairs.append(frozenset(pair.items()))
    return pairs


def covering_array():
    """Few combinations that have all possible pairs. Each is the best of some greedy ones, as in AETG."""
    generator = random.Random(0)
    missing = possible_pairs()
    chosen = []
    while missing:
        wanted = set(missing)
        candidates = [_completed(dict(missing[0]), wanted, generator) for _ in range(_CANDIDATES)]
        best = max(candidates, key=lambda candidate: len(pairs_in(candidate) & wanted))
        chosen.append(with_defaults(best))
        covered = pairs_in(best)
        missing = [pair for pair in missing if pair not in covered]
    return chosen


def _completed(values, wanted, generator):
    """Give each other feature, in a random order, the value that adds the most `wanted` pairs."""
    for name in generator.sample(list(FEATURES), len(FEATURES)):
        if name in values:
            continue
        allowed = _allowed_values(values, name, FEATURES[name])
        generator.shuffle(allowed)
        gains = {value: sum(frozenset([(name, value), item]) in wanted for item in values.items()) for value in allowed}
        values[name] = max(gains, key=gains.get)
    return values


def _allowed_values(values, name, feature):
    return [value for value in feature.values if not has_conflict(values | {name: value})]
