import pytest

from gramtune.variants.registry import VARIANTS
from tests.crew import Crew, register_puppet


@pytest.fixture(autouse=True)
def _puppet():
    register_puppet()
    yield
    del VARIANTS["puppet"]


@pytest.fixture
def crew():
    with Crew() as started:
        yield started
