"""A pretrained model's table of token vectors. It stays on disk, and only the rows that are needed are read."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from gramtune.ngrams.fixed.subwords import SubwordLookup
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.wordvectors.files import locate, table_key
from gramtune.wordvectors.vocabulary import read_vocabulary

_ROWS_AT_ONCE = 4096
_ROWS_IN_DIGEST = 512
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError)


class VectorTable:
    """One vector for each of the `subwords`. Creating a table finds the model, and downloads it if need be.

    Args:
        name: a model's folder, or its name on the Hugging Face hub, which may end in `@revision`.

    Attributes:
        revision: the commit on the hub, or "" for a folder.
        digest: tells the table from that of any other model, wherever its files lie.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        files = locate(name)
        self.revision = files.revision
        self._path = files.weights
        try:
            self.subwords, self._rows = read_vocabulary(files.vocabulary)
            with safe_open(self._path, "numpy") as tensors:
                keys = tensors.keys()
                self._key = table_key(name, keys)
                self._length, self.dimension = tensors.get_slice(self._key).get_shape()
                if "mapping" in keys:  # Model2Vec lets several tokens share one row.
                    self._rows = tensors.get_tensor("mapping")[self._rows]
            if self._rows.max() >= self._length:
                raise ValueError("the vocabulary has more tokens than the table has rows")
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"The word vectors {name!r} cannot be read ({error}). Copy or download {self._path.parent} again."
            ) from error
        sample = self.vectors(np.linspace(0, len(self._rows) - 1, _ROWS_IN_DIGEST).astype(np.int64))
        vocabulary = "\n".join([repr(self.subwords.spelling), *self.subwords.texts]).encode(errors="surrogatepass")
        self.digest = hashlib.sha256(vocabulary + sample.tobytes()).hexdigest()[:16]

    @cached_property
    def lookup(self) -> SubwordLookup:
        return SubwordLookup(self.subwords)

    def vectors(self, columns: Array) -> Array:
        """(columns, dimension) the float32 vectors of the subwords with these numbers."""
        vectors = np.empty((len(columns), self.dimension), np.float32)
        with self._reader() as read:
            for place, row in enumerate(self._rows[columns].tolist()):
                vectors[place] = read(row, row + 1)
        return vectors

    def times(self, weights: Array) -> Array:
        """(subwords, outputs) all vectors times (dimension, outputs) `weights`, in the type of the weights."""
        products = np.empty((self._length, weights.shape[1]), weights.dtype)
        with self._reader() as read:
            for start in range(0, self._length, _ROWS_AT_ONCE):
                stop = min(start + _ROWS_AT_ONCE, self._length)
                products[start:stop] = read(start, stop) @ weights
        return np.asarray(products[self._rows])

    @contextmanager
    def _reader(self) -> Iterator[Callable[[int, int], Array]]:
        """Yield a function that reads the table's rows from a start to a stop."""
        with safe_open(self._path, "numpy") as tensors:
            table = tensors.get_slice(self._key)
            if table.get_dtype() == "BF16":
                halves = self._bfloat16_bits
                yield lambda start, stop: (halves[start:stop].astype(np.uint32) << 16).view(np.float32)
            else:
                yield lambda start, stop: table[start:stop]

    @cached_property
    def _bfloat16_bits(self) -> Array:
        """NumPy has no bfloat16, so such a table is held as bits. They are the upper half of a float32."""
        tensors: dict[str, Any] = dict(deserialize(self._path.read_bytes()))
        return np.frombuffer(tensors[self._key]["data"], "<u2").reshape(self._length, self.dimension)
