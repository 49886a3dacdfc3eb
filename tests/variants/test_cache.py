import os

import numpy as np

from gramtune.variants import cache
from gramtune.variants.cache import SharedCache


def test_a_full_folder_keeps_the_newest_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_DISK_BYTES", 20_000)
    writer = SharedCache(tmp_path)
    for number in range(4):
        writer.put(str(number), np.full(1000, number, float))
        os.utime(tmp_path / f"{number}.npy", (number, number))
    found = [array[0] for number in range(4) for array in SharedCache(tmp_path).versions(str(number))]
    assert found == [2, 3]
