import pytest

from tests.crew import Crew, register_puppet


@pytest.fixture(autouse=True)
def _puppet(own_variants):
    register_puppet()


@pytest.fixture
def crew():
    with Crew() as started:
        yield started
