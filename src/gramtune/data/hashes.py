"""Hashes of texts, by which files recognise a text without holding it. Users' files hold them, so they never change."""

import hashlib
import zlib
from collections.abc import Iterable

import numpy as np

from gramtune.runtime.arrays import Array


def text_digest(text: str, size: int) -> bytes:
    """A hash of `size` bytes."""
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=size).digest()


def text_hashes(texts: Iterable[str]) -> Array:
    """(texts,) a 64-bit hash of each text, which is long enough to look a text up among millions."""
    return np.frombuffer(b"".join(text_digest(text, 8) for text in texts), "<u8")


def text_checksum(text: str) -> int:
    """A 32-bit hash, which a JSON number holds exactly. The hidden files of a result's folder use it."""
    return zlib.crc32(text.encode())
