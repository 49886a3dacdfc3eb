import shutil

import pytest

import gramtune
from tests.support import write_study


@pytest.fixture(scope="session")
def _ridge_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ridge-run")
    out = folder / "storage"
    gramtune.run(write_study(folder=folder), workers=1, out=out, storage=f"sqlite:///{out}/studies.db")
    return folder


@pytest.fixture
def finished_study(_ridge_run):
    """The test's folder as `gramtune run` leaves it for `write_study()`. The run itself is shared."""
    shutil.copytree(_ridge_run, ".", dirs_exist_ok=True)
