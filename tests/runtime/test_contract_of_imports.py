"""The rule by which `make lint` keeps the runtime to numpy and the standard library."""

import pytest

from tests.runtime.contract import foreign_imports


@pytest.mark.parametrize(
    "source",
    [
        "import scipy.sparse",
        "import json, pydantic",
        "def later():\n    from numba import njit",
        "from gramtune.runtime.arrays import Array",
        "from ...data import corpus",
    ],
)
def test_any_other_import_is_found(source):
    assert len(list(foreign_imports(source, depth=1, allowed={"numpy"}))) == 1


def test_numpy_the_standard_library_and_its_own_modules_pass():
    source = "import json, numpy.typing\nfrom collections.abc import Sequence\nfrom ..arrays import Array"
    assert not list(foreign_imports(source, depth=1, allowed={"numpy"}))
