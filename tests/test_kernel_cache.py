"""Compiled code is cached, but never outlives its source, and a damaged cache does no harm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gramtune

SOURCE = Path(gramtune.__file__).parent
KERNEL = """
from gramtune.arrays import compiled
from gramtune.helper import step

@compiled
def kernel(value):
    return step(value)
"""


def helper(amount):
    source = f"from gramtune.arrays import compiled\n@compiled\ndef step(value):\n    return value + {amount}\n"
    Path("gramtune/helper.py").write_text(source)


def outcome():
    """The kernel's result, and whether it came from the cache."""
    code = "from gramtune.kernel import kernel; print(kernel(1), len(kernel.stats.cache_hits))"
    environment = os.environ | {
        "PYTHONPATH": str(Path.cwd()),
        "NUMBA_CACHE_DIR": "cache",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()


@pytest.mark.slow
def test_a_changed_helper_and_a_damaged_entry_are_compiled_again():
    Path("gramtune").mkdir()
    for name in ("__init__.py", "arrays.py", "kernel_cache.py"):
        Path("gramtune", name).write_text((SOURCE / name).read_text())
    Path("gramtune/kernel.py").write_text(KERNEL)
    helper(1)
    assert [outcome(), outcome()] == ["2 0", "2 1"]
    helper(2)
    assert outcome() == "3 0"
    for pattern in ("*.nbc", "*.nbi"):
        for path in Path("cache").rglob(pattern):
            content = path.read_bytes()
            path.write_bytes(content[: len(content) // 3] + bytes(40) + content[len(content) // 3 + 40 :])
        assert outcome() == "3 0"
    assert outcome() == "3 1"
