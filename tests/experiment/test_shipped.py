import pytest
import yaml

from benchmark.experiment import shipped
from benchmark.experiment.doubts import doubts
from benchmark.sweep.opening import open_sweep
from tests.harness import ROOT


@pytest.mark.parametrize("scale", sorted(path.stem for path in ROOT.glob("experiments/scales/*.yaml")))
@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("experiments/*.yaml")))
def test_every_experiment_plans_at_every_scale_with_arms_that_differ(project, name, scale):
    sweep = open_sweep(name, scale=scale)
    assert sweep.experiment.warnings + doubts(sweep.runs()) == []
    assert len({run.fingerprint for run in sweep.runs()}) == len(sweep.plans) * len(sweep.experiment.seeds) > 1
    assert sweep.experiment.title == yaml.safe_load(shipped.experiments()[name].read_text())["title"]


def test_a_file_wins_over_a_shipped_name_and_a_folder_does_not(project, tmp_path):
    (tmp_path / "objectives").mkdir()
    (tmp_path / "architectures").write_text("arms: {mine: {}}")
    assert list(open_sweep("architectures").plans) == ["mine"]
    arms = ["replace_spans", "bert_style", "prefix_lm", "deshuffling", "no_pretraining"]
    assert list(open_sweep("objectives").plans) == arms
