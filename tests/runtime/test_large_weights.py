"""A model's weights may take hundreds of megabytes, so they are never copied whole."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from gramtune.runtime.errors import InputError
from gramtune.runtime.file.container import StoredAs, open_archive, read_array, write_archive
from gramtune.runtime.linear import HalfWeights

WEIGHTS = np.random.default_rng(0).normal(size=(20_000, 200)) * np.logspace(-9, 9, 200)


def with_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_rounding_takes_little_more_than_its_result():
    rounded, peak = with_peak_bytes(HalfWeights.of, WEIGHTS)
    assert peak < 1.3 * rounded.values.nbytes
    errors = np.abs(rounded.at(np.arange(len(WEIGHTS))) - WEIGHTS).max(axis=0)
    assert (errors <= np.abs(WEIGHTS).max(axis=0) / 2**11).all()


def test_weights_are_written_and_read_block_by_block(tmp_path):
    values = HalfWeights.of(WEIGHTS).values
    path = tmp_path / "weights.zip"
    _, peak = with_peak_bytes(write_archive, path, {}, {"weights": StoredAs(values, np.float16)}, 0)
    assert peak < 0.25 * values.nbytes

    as_numpy_writes_it = io.BytesIO()
    np.save(as_numpy_writes_it, values.astype(np.float16))
    with open_archive(path) as (archive, _):
        assert archive.read("weights.npy") == as_numpy_writes_it.getvalue()
        read, peak = with_peak_bytes(read_array, archive, "weights", np.float32)
    assert peak < 1.25 * values.nbytes
    np.testing.assert_array_equal(read, values)


@pytest.mark.parametrize(
    "array", [np.asfortranarray(WEIGHTS[:3, :4]), np.zeros((0, 3)), np.array(5), np.array(["ab", "c"]), np.eye(2) > 0]
)
def test_any_array_is_read_as_it_was_written(array):
    file = io.BytesIO()
    write_archive(file, {}, {"array": array}, compression=1)
    with open_archive(file) as (archive, _):
        np.testing.assert_array_equal(read_array(archive, "array"), array, strict=True)


def test_a_changed_byte_in_an_array_is_noticed():
    stored = io.BytesIO()
    np.save(stored, WEIGHTS[:50])
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", "{}")
        archive.writestr("array.npy", stored.getvalue())
    file.getbuffer()[5000] ^= 1
    with pytest.raises(InputError, match="damaged"), open_archive(file) as (archive, _):
        read_array(archive, "array")
