"""Fixtures that tests of several packages share."""

import json
import os
from pathlib import Path
from textwrap import dedent
from unittest.mock import patch

import pytest

from benchmark.data.readers.files import content_hash
from benchmark.errors import InputError
from benchmark.experiment.loading import Options, load_experiment
from benchmark.launchers.launcher import job_for
from benchmark.planning.preparation import Preparation
from benchmark.steps.execution import execute
from benchmark.steps.sampling import TEXTS
from benchmark.steps.step import checks_of, lineage
from benchmark.workspace import Workspace
from tests.support.harness import Project


@pytest.fixture
def bench(tmp_path, monkeypatch):
    import torch

    from tests.support.bench import Bench

    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    threads = torch.get_num_threads()
    yield Bench(tmp_path)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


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


class Prepared:
    """One arm's real prepare steps, run in this process."""

    def __init__(self, workspace, settings, data_dir):
        shared = {"tokenizer.kind": "bytes"}
        if not any(key.startswith("pretrain") for key in settings):
            shared["pretrain"] = None  # or each test would search the scale's corpus for its examples
        document = {"scale": "smoke", "settings": shared, "arms": {"a": settings}}
        self._experiment = load_experiment(document, Options(data_dir=data_dir))
        self.workspace, (self.arm,) = workspace, self._experiment.arms
        self.task = self.arm.tasks[0]

    @property
    def steps(self):
        return Preparation(self._experiment, content_hash, lambda check: check.result(self.workspace))

    def step(self, split, part="all", key=""):
        return self.steps.examples(self.task, split, part, self.steps.tokenizer(self.arm), key)

    def checked(self, *which):
        while due := [check for check in checks_of([self.step(*which)]) if not self.workspace.is_done(check.id)]:
            self.run(due[0])
        return self.step(*which)

    def run(self, goal):
        for step in lineage([goal]):
            if not self.workspace.is_done(step.id) and (failure := execute(job_for(step, self.workspace, 1, False))):
                raise (InputError if failure.kind == "input" else AssertionError)(failure.cause)
        return self.workspace.result(goal.id)

    def rows(self, split, part="all", key=""):
        self.run(step := self.checked(split, part, key))
        return list(map(json.loads, (self.workspace.step(step.id) / TEXTS).read_bytes().splitlines()))


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """`files` maps paths under the data folder to their rows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    Path("data").mkdir()

    def prepared(settings, files=None, data_dir="data"):
        for name, rows in (files or {}).items():
            Path("data", name).parent.mkdir(exist_ok=True)
            Path("data", name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return Prepared(workspace, settings, data_dir)

    with (workspace := Workspace.at("runs")).owned():
        yield prepared


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):
        yield
