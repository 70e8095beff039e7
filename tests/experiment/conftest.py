from textwrap import dedent

import pytest

from benchmark.experiment.loading import Options, load_experiment
from tests.harness import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    return Project(tmp_path / "project")


@pytest.fixture
def load(project):
    """The experiment that some YAML describes. It is saved as e.yaml, beside the tiny project's data."""

    def load(text, **options):
        path = project.folder / "e.yaml"
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return load_experiment(path, Options(**options))

    return load


@pytest.fixture
def settings_of(load):
    """Each arm's settings, by its name."""
    return lambda text, **options: {arm.name: arm.settings for arm in load(text, **options).arms}
