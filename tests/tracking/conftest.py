import json
import os
import shutil
from unittest.mock import patch

import pytest

from benchmark.tracking import mirror
from benchmark.tracking.database import Database
from benchmark.tracking.environment import configure_client


@pytest.fixture(autouse=True)
def quick_local_mirror(monkeypatch):
    monkeypatch.setattr(mirror, "ROUND_SECONDS", 0.05)
    monkeypatch.setattr(mirror, "RETRY_SECONDS", 0.2)
    with patch.dict(os.environ):
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        configure_client()
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("template"))
    with patch.dict(os.environ):
        configure_client()
        database.create()
    return database.path


@pytest.fixture
def new_workspace(tmp_path, empty_database):
    def make(name):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "workspace.json").write_text(json.dumps({"id": f"id-of-{name}"}))
        shutil.copy(empty_database, folder / "mlflow.db")
        return folder

    return make


@pytest.fixture
def workspace(new_workspace):
    return new_workspace("runs")


@pytest.fixture
def report(tmp_path):
    folder = tmp_path / "report"
    folder.mkdir()
    for name in ("report.html", "table.md", "notes.txt"):
        (folder / name).write_text(f"first {name}")
    return folder
