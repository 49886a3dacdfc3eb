"""`svm` reads an integer target as classes and `ridge` as numbers, but a blend needs them on the same rows."""

import pytest

from tests.support import plan_of, table

# Each row's fold as release 0.1.0 assigned it, or a dash for a row of the holdout.
RELEASED = {
    "svm": "0-10-2-02220-11010-001222-01-12-21-0-121",
    "ridge": "210-1110201012211-222-000-0--22--010-12-",
}
ORDERS = pytest.mark.parametrize("variants", [["svm", "ridge"], ["ridge", "svm"]], ids=" then ".join)


def study_of(variants, **keys):
    rows = table(40).assign(grade=lambda frame: frame.level.str[1].astype(int))
    return plan_of("svm", rows, {"targets": ["grade"], "holdout": 0.25}, variants=variants, **keys)


def assignment(data):
    places = dict(zip(data.tuning.ids, map(str, data.folds), strict=True))
    places |= dict.fromkeys(data.dataset.test.ids if data.dataset.test else (), "-")
    return "".join(places[row] for row in sorted(places, key=int))


def assignments(study):
    return {search.variant.name: assignment(search.cv.data) for search in study.searches}


@ORDERS
def test_without_a_blend_each_variant_keeps_the_releases_holdout_and_folds(variants):
    assert assignments(study_of(variants)) == RELEASED


@ORDERS
def test_in_a_blend_both_get_the_stratified_holdout_and_folds(variants):
    assert assignments(study_of(variants, blend=True)) == dict.fromkeys(variants, RELEASED["svm"])


@ORDERS
def test_in_a_blend_the_nested_searches_share_their_folds_too(variants):
    study = study_of(variants, blend=True)
    first, second = (
        [assignment(inner.cv.data) for inner in planned.nested_searches()] for planned in study.variants.values()
    )
    assert len(first) == 3
    assert first == second
