import os
import shutil
from unittest.mock import patch

import pytest

from tests.harness import Project
from tests.sweep.watching import LONG_ENOUGH_TO_INTERRUPT


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A finished sweep, not to be changed. What its run printed is in `output`."""
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    project.write(LONG_ENOUGH_TO_INTERRUPT)
    project.output = project.command("run", "tiny.yaml", "--workers", 1)
    return project


@pytest.fixture
def finished(undisturbed, tmp_path):
    """A copy of it, without the report."""
    project = Project(tmp_path / "copy")
    project.write(LONG_ENOUGH_TO_INTERRUPT)
    shutil.copytree(undisturbed.folder / "runs", project.folder / "runs")
    return project
