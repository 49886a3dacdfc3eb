import gc

import optuna
import pytest

import gramtune
from tests.crew import Crew, register_puppet
from tests.support import study_keys, table


@pytest.fixture(scope="session", autouse=True)
def _kernels_loaded(_one_thread):
    """Forked workers inherit these kernels. Otherwise each would load them anew, or all compile them at once."""
    for variant in ("ridge", "svm"):
        objective = gramtune.objective(study_keys(variant), train=table())
        optuna.create_study(direction=objective.direction).optimize(objective, n_trials=2)
    gc.freeze()  # Otherwise each full collection walks through all that the libraries have loaded.


@pytest.fixture(autouse=True)
def _puppet(own_variants):
    register_puppet()


@pytest.fixture
def crew():
    with Crew() as started:
        yield started
