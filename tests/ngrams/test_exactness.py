"""Every form of the features must give scikit-learn's inner products."""

from copy import copy
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.kernels import Kernel, Operator, gram_kernels, grouped, multiply_each
from gramtune.ngrams.counting.matches import ColumnWeights, DualModel, Matches
from gramtune.ngrams.counting.rows import CountsByRow
from gramtune.ngrams.words import count_words
from gramtune.runtime.features import FeatureConfig, covering_orders
from tests import oracle
from tests.support import table

# A small alphabet makes repeats, and so merged columns, common.
TEXT = st.text("aAb \n\t\x00İßक्ि中😀", max_size=14) | st.text(max_size=8)
TEXTS = st.lists(TEXT, min_size=1, max_size=6)
# `st.builds` would also draw the fields that have defaults, which the exact counts do not support.
FIELDS = st.tuples(st.integers(1, 7), st.integers(1, 4), st.sampled_from(["words", "none"]), st.booleans())
CONFIGS = FIELDS.map(lambda fields: FeatureConfig(*fields))
WIDEST = [FeatureConfig(7, 4, lowercase, False) for lowercase in ("words", "none")]


def plain_products(config, train, others):
    pipeline = oracle.features(config._asdict()).fit(train)
    rows = pipeline.transform(train + others)
    return (rows @ rows.T).toarray()


def times(kernel, vectors):
    return multiply_each([kernel] * len(vectors), vectors)


def counted(train, others):
    return Counts(train + others, covering_orders(WIDEST)), np.arange(len(train + others)) < len(train)


def operator_kernels(counts, training, configs):
    """Each is the last of several training sets, which share a pass."""
    for config in configs:
        operator = Operator(counts, [np.ones_like(training), training], config)
        _, scales = operator.scales
        unscaled = copy(operator)
        unscaled.scales = np.ones_like(operator.scales)
        yield config, Kernel(scales, (lambda rows, one=unscaled: one.multiply(np.ones(len(rows), int), rows),))


@pytest.mark.parametrize("kernels", [gram_kernels, operator_kernels])
@given(train=TEXTS, others=TEXTS, configs=st.sets(CONFIGS, min_size=1, max_size=3))
@example(train=["", "a a", "a a", "A"], others=["zzz", "", "a a"], configs={FeatureConfig(3, 2, "words", True)})
def test_kernels(kernels, train, others, configs):
    train = [*train, "a b"]  # scikit-learn refuses an empty vocabulary.
    counts, training = counted(train, others)
    products = {config: times(kernel, np.eye(counts.texts)) for config, kernel in kernels(counts, training, configs)}
    for config in configs:
        np.testing.assert_allclose(products[config], plain_products(config, train, others), atol=1e-12)


@pytest.mark.parametrize("size", [13, 14, 15, 600])
def test_kernels_that_share_terms_multiply_together_exactly_as_alone(size):
    texts = table(size).text.tolist()
    space = product(range(10), range(4), ("words", "none", "all"), [False])
    configs = [FeatureConfig(*values) for values in space][:: 1 if size < 100 else 9]
    counts = Counts(texts, covering_orders(configs))
    training = np.arange(size) > 2
    groups = list(grouped(gram_kernels(counts, training, configs)))
    assert sorted(config for group in groups for config in group) == sorted(configs)
    alone = dict(operator_kernels(counts, training, configs))
    for group in groups:
        vectors = np.random.RandomState(0).normal(size=(len(group), size))
        together = multiply_each(list(group.values()), vectors)
        for (config, kernel), vector, result in zip(group.items(), vectors[:, None], together[:, None], strict=True):
            assert np.array_equal(result, times(kernel, vector))
            np.testing.assert_allclose(result, times(alone[config], vector), atol=1e-12)


def test_gram_matrix_of_many_bands():
    texts = table(700).text.tolist()
    config = FeatureConfig(4, 2, "none", False)
    counts, training = counted(texts[:600], texts[600:])
    ((_, kernel),) = gram_kernels(counts, training, [config])
    expected = plain_products(config, texts[:600], texts[600:])
    np.testing.assert_allclose(times(kernel, np.eye(700)[::50]), expected[::50], atol=1e-12)


@given(train=TEXTS, others=TEXTS, config=CONFIGS)
def test_rows_for_the_svm(train, others, config):
    train = [*train, "a b"]
    counts, training = counted(train, others)
    by_row = CountsByRow(counts.starts, counts.rows, counts.counts, counts.texts)
    columns = by_row.original_columns
    rows = by_row.weighted(counts.copies(config)[columns], counts.idf(training)[columns], config.sublinear_tf)
    size = rows.starts[-1]
    matrix = csr_array((rows.values[:size], rows.columns[:size], rows.starts), (counts.texts, rows.width)).toarray()
    matrix = matrix * rows.scales[:, None]
    np.testing.assert_allclose(matrix @ matrix.T, plain_products(config, train, others), atol=1e-6)


@given(train=TEXTS, unused=TEXTS, new=TEXTS, config=CONFIGS)
@example(train=["abcdefg"], unused=["abx"], new=["abcdx abx cdefg"], config=FeatureConfig(6, 2, "none", False))
def test_new_texts_are_matched_against_the_training_ngrams(train, unused, new, config):
    new = [*new, train[0][1:] + unused[0]]
    train = [*train, "a b"]
    counts, training = counted(train, unused)
    ((_, kernel),) = operator_kernels(counts, training, [config])
    model = DualModel(config, training, np.ascontiguousarray(np.diag(kernel.scales)[:, training]))
    expected = plain_products(config, train, new)[len(train) :, : len(train)]
    np.testing.assert_allclose(Matches(counts, new).outputs(ColumnWeights(counts, model)), expected, atol=1e-12)


def test_remembered_weights_serve_later_batches():
    generator = np.random.default_rng(0)
    config = FeatureConfig(4, 2, "none", True)
    texts = ["".join(generator.choice(list("abcde "), 30)) for _ in range(340)]
    train = texts[:300]
    unused = texts[300:320]
    new = ["aa", *texts[320:], ""]
    counts, training = counted(train, unused)
    ((_, kernel),) = operator_kernels(counts, training, [config])
    model = DualModel(config, training, np.ascontiguousarray(np.diag(kernel.scales)[:, training]))
    weights = ColumnWeights(counts, model)
    outputs = [Matches(counts, batch).outputs(weights) for batch in (new[:1], new[1:9], new[9:])]
    assert weights._known.any()
    expected = plain_products(config, train, new)[len(train) :, : len(train)]
    np.testing.assert_allclose(np.vstack(outputs), expected, atol=1e-12)


def test_a_combining_mark_stays_inside_a_word():
    _, names = count_words(["हिन्दी भाषा, a I Ok 中文"], 1, ["ok"])
    assert sorted(names) == sorted(["हिन्दी", "भाषा", "中文"])
