import json

import pytest

from benchmark.errors import InputError
from benchmark.sweep.arm_sizes import arm_size
from tests.bench import Bench

ARMS = {
    "spans": {"pretrain.objective": {"name": "span_corruption", "rate": 0.15, "mean_span": 3}},
    "scratch": {"pretrain": None},
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("sizes"))


def sizes(bench, **keys):
    for run in bench.plan({"pretrain.input_length": 512, "pretrain.batch_size": 1}, ARMS, **keys).values():
        bench.make(*run.training().values())
    return {name: arm_size(bench.sweep, plan) for name, plan in bench.sweep.plans.items()}


def test_the_target_length_is_that_of_t5(bench):
    found = sizes(bench, costs="Target_Length")
    assert [(size.target_length, size.step_seconds) for size in found.values()] == [(114, None), (None, None)]


def test_the_step_time_is_the_median_of_pretraining_without_its_start(bench):
    sizes(bench)
    points = [{"step": step, "seconds": seconds} for step, seconds in [(1, 50), (3, 51), (5, 52.5), (6, 90)]]
    folder = bench.folder(bench.sweep.plans["spans"].runs[0].training()["pretrain"])
    (folder / "progress.jsonl").write_text("".join(json.dumps(point) + "\n" for point in points))
    assert [size.step_seconds for size in sizes(bench, costs=["step_time"]).values()] == [0.75, None]
    assert sizes(bench)["spans"].step_seconds is None


def test_an_unknown_cost_is_refused(bench):
    with pytest.raises(InputError, match=r'unknown cost "steptime"\. Did you mean "step_time"'):
        bench.plan(costs=["flops", "steptime"])
